sources += files(
  'bounds.cpp',
  'conclude.cpp',
  'digest.cpp',
  'evidence.cpp',
  'heat_map.cpp',
  'rules.cpp',
  'rules/differences.cpp',
  'rules/draw.cpp',
  'rules/hidden_ties.cpp',
  'rules/memory.cpp',
  'rules/noise.cpp',
  'rules/non_finite.cpp',
  'rules/ties.cpp',
  'rules/width.cpp',
)
hot_sources += files('rules/bias.cpp', 'rules/element.cpp', 'rules/power.cpp', 'rules/truncation.cpp')
