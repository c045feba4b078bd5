# Debian describes doctest to CMake alone, and without CMake its header is enough.
doctest = dependency('doctest', include_type: 'system', required: false)
if not doctest.found()
  cpp.has_header('doctest/doctest.h', required: true)
endif
test_options = ['optimization=0']
doctest_main = static_library('doctest_main', 'main.cpp', dependencies: doctest, override_options: test_options)
test_dep = declare_dependency(
  compile_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
  link_with: doctest_main,
  dependencies: [doctest, internal_dep],
)

# Each folder adds its files under its own name, and gets a program of that name. They run in the
# source folder.
unit_tests = {}

subdir('core')
subdir('array')
subdir('ops')
subdir('spec')
subdir('checker')
subdir('reports')
subdir('devices')
subdir('cli')
subdir('faults')
subdir('fuzz')

# The tests build the examples as a user would. This only tells clang-tidy how to read them.
static_library(
  'examples',
  '../examples/cpp/kernel_test.cpp',
  '../examples/op/scan.cpp',
  '../examples/plugin/my_device.c',
  dependencies: [doctest, gradcheck_dep],
  override_options: test_options,
  build_by_default: false,
)

foreach name, test_sources : unit_tests
  test(
    name,
    executable('test_' + name, test_sources, dependencies: test_dep, override_options: test_options),
    workdir: meson.project_source_root(),
    timeout: 600,
    priority: name in ['graphs', 'ops', 'explore'] ? 1 : 0, # The longest start first.
  )
endforeach
