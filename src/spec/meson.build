sources += files(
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
up_to_prefix = '.'
foreach part : get_option('libdir').split('/')
  up_to_prefix = up_to_prefix / '..'
endforeach
install_paths = configuration_data()
install_paths.set_quoted('GRADCHECK_SPECS_FROM_LIBRARY', up_to_prefix / specs_folder)
configure_file(output: 'install_paths.hpp', configuration: install_paths)
run_command('ln', '-sfn', meson.project_source_root() / 'specs', meson.project_build_root() / 'shipped', check: true)
