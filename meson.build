project(
  'gradcheck',
  'cpp',
  'c',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: [
    'cpp_std=c++20',
    'c_std=c99',
    'warning_level=2',
    'optimization=1',
    'debug=false',
  ],
)

cpp = meson.get_compiler('cpp')

# The oracles rely on each operation rounding once, so nothing may be contracted or reassociated.
add_project_arguments(
  '-ffp-contract=off',
  '-fno-math-errno',
  '-fno-trapping-math',
  '-fopenmp-simd',
  '-Wno-missing-field-initializers',
  language: 'cpp',
)

if cpp.get_id() == 'clang'
  # Loops over elements join conditions with & and |, to stay free of branches.
  add_project_arguments('-Wno-bitwise-instead-of-logical', language: 'cpp')
  # `omp simd` allows vectors; a loop that calls libm cannot use them.
  add_project_arguments('-Wno-pass-failed', language: 'cpp')
elif get_option('merged')
  # g++ takes an included source for a header.
  add_project_arguments('-Wno-subobject-linkage', language: 'cpp')
endif

subdir('packaging/dependencies')
library_deps = [eigen, boost, fmt, json, tbb, dependency('threads')]

public_includes = include_directories('include')
includes = [public_includes, include_directories('.', 'src')]

# Installed parts find each other by relative paths.
prefix_from_library = []
foreach part : get_option('libdir').split('/')
  prefix_from_library += '..'
endforeach
prefix_from_library = '/'.join(prefix_from_library)

# Each folder adds its files. Those that loop over elements are optimised in every build type.
sources = []
hot_sources = []
hot_libraries = []
# What `gradcheck run` needs beside the program, such as devices: the target `product`.
product = []

subdir('src/base/core')
subdir('src/base/scalar')
subdir('src/base/array')
subdir('ops')
subdir('src/spec')
subdir('src/devices')
subdir('checker')
subdir('reports')
subdir('src/python')
subdir('src/cli')

if get_option('merged')
  subdir('packaging/merged')
endif

if (
  get_option('wheel')
  and host_machine.cpu_family() == 'x86_64'
  and cpp.has_header_symbol('cstddef', '__GLIBC__')
  and cpp.has_header_symbol('cstddef', '__GLIBCXX__')
)
  sources += files('packaging/wheel/older_symbols.c')
endif

hot = static_library(
  'hot',
  hot_sources,
  # From 1.4 on, Meson turns on libstdc++'s bounds checks, which keep loops from vectorising.
  cpp_args: meson.version().version_compare('>=1.4') ? ['-U_GLIBCXX_ASSERTIONS'] : [],
  include_directories: includes,
  dependencies: library_deps,
  override_options: ['optimization=3'],
)

libgradcheck = shared_library(
  'gradcheck',
  sources,
  include_directories: includes,
  dependencies: [library_deps, pugixml],
  link_whole: [hot] + hot_libraries,
  link_args: [
    '-Wl,--version-script=' + meson.current_source_dir() / 'src/exports.map',
    # Or an unoptimised program's copies of inline functions would stand in for the library's own.
    '-Wl,-Bsymbolic-functions',
  ],
  link_depends: 'src/exports.map',
  install: true,
)

gradcheck_dep = declare_dependency(include_directories: public_includes, link_with: libgradcheck)
internal_dep = declare_dependency(
  include_directories: includes,
  link_with: libgradcheck,
  dependencies: library_deps,
)

# Declared here so that it lands at the top of the build folder. It only wires the parts together,
# so optimising it would buy nothing but build time.
program = executable(
  'gradcheck',
  cli_sources,
  dependencies: [internal_dep, cli11],
  override_options: ['optimization=0'],
  install: true,
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
)

alias_target('program', program, worker)
alias_target('product', program, product)
subdir('packaging')
if get_option('wheel')
  subdir('packaging/wheel')
elif not meson.is_subproject()
  subdir('tests')
endif
