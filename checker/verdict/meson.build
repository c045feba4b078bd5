sources += files(
  'exact_probes.cpp',
  'graph_ties.cpp',
  'heat_map.cpp',
  'non_finite.cpp',
  'summary.cpp',
  'ties.cpp',
)
hot_sources += files('bias.cpp', 'compare.cpp')
