cli11 = dependency('CLI11', include_type: 'system')

cli_sources = files(
  'console.cpp',
  'devices_command.cpp',
  'explore_command.cpp',
  'export_command.cpp',
  'finished_results.cpp',
  'known_failures.cpp',
  'list_command.cpp',
  'main.cpp',
  'mutate_command.cpp',
  'ops_command.cpp',
  'outputs.cpp',
  'plan.cpp',
  'progress.cpp',
  'report_commands.cpp',
  'rerun.cpp',
  'run_command.cpp',
  'run_flags.cpp',
  'running.cpp',
  'saved_failures.cpp',
  'signals.cpp',
)
