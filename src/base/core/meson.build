sources += files(
  'call.cpp',
  'draw.cpp',
  'dtype.cpp',
  'layout.cpp',
  'location.cpp',
  'memory.cpp',
  'parallel.cpp',
  'policy.cpp',
  'read_file.cpp',
  'result.cpp',
  'signature.cpp',
  'simd.cpp',
  'text.cpp',
  'utf8.cpp',
  'value.cpp',
)
hot_sources += files(
  'random.cpp',
  'strided_copy.cpp',
  'tensor.cpp',
)
