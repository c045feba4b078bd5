sources += files(
  'conditions.cpp',
  'diagnosis.cpp',
  'dtypes.cpp',
  'experiments.cpp',
  'gpu_policies.cpp',
  'mix_ups.cpp',
  'places.cpp',
  'precision.cpp',
  'traps.cpp',
  'values.cpp',
)
