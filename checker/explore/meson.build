sources += files(
  'causes.cpp',
  'dimensions.cpp',
  'explore.cpp',
  'generator.cpp',
  'operands.cpp',
  'pace.cpp',
  'shrink.cpp',
  'simpler.cpp',
  'size_findings.cpp',
  'sources.cpp',
  'subject.cpp',
)
