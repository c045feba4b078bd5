sources += files(
  'differences/dependence.cpp',
  'differences/differences.cpp',
  'precise/confirm.cpp',
  'precise/definition.cpp',
  'precise/evaluation.cpp',
  'precise/graph_runs.cpp',
  'precise/leeway.cpp',
  'precise/precise.cpp',
  'precise/ties.cpp',
  'shadow/ancestry.cpp',
  'shadow/ensemble.cpp',
  'shadow/footprint.cpp',
  'shadow/gates.cpp',
  'shadow/rehearsal.cpp',
  'shadow/shadow.cpp',
  'shadow/sites.cpp',
  'standard.cpp',
)
hot_sources += files('differences/ladder.cpp', 'differences/probe.cpp')
hot_sources += files('shadow/budget.cpp', 'shadow/hull.cpp', 'shadow/noise.cpp', 'shadow/spread.cpp')
hot_sources += files('precise/graph_spread.cpp')
