# The wheel holds what has this tag: the package, and in its lib/ the library and the program, with
# the workers and the specs where the library looks for them.

package_dir = import('python').find_installation(pure: false).get_install_dir() / 'gradcheck'
install_subdir(
  python_package,
  install_dir: package_dir,
  strip_directory: true,
  exclude_directories: python_caches,
  install_tag: 'wheel',
)
install_subdir('../../specs', install_dir: package_dir / 'lib' / 'shipped', strip_directory: true, install_tag: 'wheel')

# Copies keep their paths from the build folder, where the program lies beside the library.
copies = [[libgradcheck, 'libgradcheck.so', 'lib'], [program, 'gradcheck-program', 'lib']]
foreach target : product
  copies += [[target, import('fs').name(target.full_path()), 'lib' / 'gradcheck']]
endforeach
foreach copy : copies
  custom_target(
    'wheel_' + copy[1],
    input: copy[0],
    output: copy[1],
    command: ['cp', '@INPUT@', '@OUTPUT@'],
    install: true,
    install_dir: package_dir / copy[2],
    install_tag: 'wheel',
  )
endforeach
