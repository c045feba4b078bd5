cli11 = dependency('CLI11', include_type: 'system')

cli_sources = files(
  'console.cpp',
  'main.cpp',
  'outputs.cpp',
  'plan.cpp',
  'progress.cpp',
  'report_commands.cpp',
  'run_command.cpp',
  'run_flags.cpp',
)
