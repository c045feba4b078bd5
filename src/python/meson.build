sources += files(
  'bounded_heap.cpp',
  'bridge.cpp',
  'callback_device.cpp',
  'callback_recording.cpp',
  'callers_evidence.cpp',
  'function_commands.cpp',
  'large_checks.cpp',
  'test_run.cpp',
)

# The package needs no compiling. The library finds it in python/ beside itself in a build folder,
# and in gradcheck/python/ once installed.
python_package = meson.current_source_dir() / 'gradcheck'
run_command('mkdir', '-p', meson.project_build_root() / 'python', check: true)
run_command('ln', '-sfn', python_package, meson.project_build_root() / 'python' / 'gradcheck', check: true)
python_caches = ['__pycache__', '_builtin/__pycache__', '_frameworks/__pycache__', '_reference/__pycache__', '_triton/__pycache__']
install_subdir('gradcheck', install_dir: companions_dir / 'python', exclude_directories: python_caches)

# pytest finds the plug-in by this, where pip has not installed the package.
plugin_info = 'gradcheck_pytest.dist-info'
run_command('ln', '-sfn', meson.current_source_dir() / plugin_info, meson.project_build_root() / 'python' / plugin_info, check: true)
install_subdir(plugin_info, install_dir: companions_dir / 'python')
