hot_sources += files(
  'double_double.cpp',
  'tape.cpp',
)
