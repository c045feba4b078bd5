sources += files('bridge.cpp', 'callback_device.cpp', 'callback_recording.cpp')

# The package needs no compiling. The library finds it in python/ beside itself in a build folder,
# and in gradcheck/python/ once installed.
python_package = meson.current_source_dir() / 'gradcheck'
run_command('mkdir', '-p', meson.project_build_root() / 'python', check: true)
run_command('ln', '-sfn', python_package, meson.project_build_root() / 'python' / 'gradcheck', check: true)
python_caches = ['__pycache__', '_builtin/__pycache__', '_frameworks/__pycache__', '_reference/__pycache__']
install_subdir('gradcheck', install_dir: companions_dir / 'python', exclude_directories: python_caches)
