sources += files(
  'differences/dependence.cpp',
  'differences/differences.cpp',
  'estimated/estimated.cpp',
  'precise/confirm.cpp',
  'precise/definition.cpp',
  'precise/evaluation.cpp',
  'precise/graph_runs.cpp',
  'precise/leeway.cpp',
  'precise/precise.cpp',
  'precise/ties.cpp',
  'standard.cpp',
)
hot_sources += files('differences/ladder.cpp', 'differences/probe.cpp', 'precise/spread.cpp')
