# What other projects need to find the library. All paths are relative, so the tree can be moved.

install_subdir('../include/gradcheck', install_dir: get_option('includedir'))

foreach file, folder : {
  'gradcheck.pc': 'pkgconfig',
  'gradcheck-config.cmake': 'cmake/gradcheck',
  'gradcheck-config-version.cmake': 'cmake/gradcheck',
}
  configure_file(
    input: file + '.in',
    output: file,
    configuration: {
      'VERSION': meson.project_version(),
      'INCLUDES_FROM_LIBRARY': prefix_from_library / get_option('includedir'),
    },
    install_dir: get_option('libdir') / folder,
  )
endforeach

meson.override_dependency('gradcheck', gradcheck_dep)
