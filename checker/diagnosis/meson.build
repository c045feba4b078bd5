sources += files(
  'conditions.cpp',
  'diagnosis.cpp',
  'laboratory.cpp',
  'mix_ups.cpp',
  'places.cpp',
  'precision.cpp',
  'values.cpp',
)
