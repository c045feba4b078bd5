sources += files(
  'bit_patterns.cpp',
  'cases.cpp',
  'document.cpp',
  'expand.cpp',
  'field.cpp',
  'load.cpp',
  'npy.cpp',
  'policies.cpp',
  'shipped.cpp',
  'tensors.cpp',
  'write.cpp',
)

# "@shipped" is found from the library's own folder, so that an installed tree can be moved.
specs_folder = get_option('datadir') / 'gradcheck' / 'specs'
install_subdir('../../specs', install_dir: specs_folder, strip_directory: true)
install_paths = configuration_data()
install_paths.set_quoted('GRADCHECK_SPECS_FROM_LIBRARY', prefix_from_library / specs_folder)
configure_file(output: 'install_paths.hpp', configuration: install_paths)
run_command('ln', '-sfn', meson.project_source_root() / 'specs', meson.project_build_root() / 'shipped', check: true)
