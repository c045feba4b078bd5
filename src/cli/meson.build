cli11 = dependency('CLI11', include_type: 'system')

cli_sources = files(
  'console.cpp',
  'main.cpp',
)
