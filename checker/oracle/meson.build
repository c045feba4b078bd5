sources += files(
  'differences/differences.cpp',
  'estimated/estimated.cpp',
  'precise/confirm.cpp',
  'precise/definition.cpp',
  'precise/precise.cpp',
)
hot_sources += files('differences/ladder.cpp', 'differences/probe.cpp')
