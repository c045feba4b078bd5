# Looks for every library before it gives up, so that one message names all that must be installed.

optional = {'include_type': 'system', 'required': false}
eigen = dependency('eigen3', kwargs: optional)
fmt = dependency('fmt', kwargs: optional)
json = dependency('nlohmann_json', kwargs: optional)
tbb = dependency('tbb', kwargs: optional)
cli11 = dependency('CLI11', kwargs: optional)
pugixml = dependency('pugixml', kwargs: optional)
# Only headers are needed. Meson's search may prefer the system's to those of the compiler's environment.
has_boost = cpp.has_header('boost/version.hpp')
boost = has_boost ? [] : dependency('boost', kwargs: optional)

is_found = {
  'libeigen3-dev': eigen.found(),
  'libboost-dev': has_boost or boost.found(),
  'libfmt-dev': fmt.found(),
  'nlohmann-json3-dev': json.found(),
  'libtbb-dev': tbb.found(),
  'libdlpack-dev': cpp.has_header('dlpack/dlpack.h'),
  'libcli11-dev': cli11.found(),
  'libpugixml-dev': pugixml.found(),
}
missing_in_debian = []
missing_in_conda = []
foreach row : import('fs').read('../../scripts/dependencies.txt').strip().split('\n')
  names = row.split()
  if not is_found.get(names[0], true)
    missing_in_debian += names[0]
    missing_in_conda += names[1]
  endif
endforeach
if missing_in_debian != []
  finder = find_program('pkg-config', required: false).found() ? [] : ['pkg-config']
  error(
    'Install what is missing, then try again.\n  apt-get install @0@\n  conda install -c conda-forge @1@'.format(
      ' '.join(finder + missing_in_debian),
      ' '.join(finder + missing_in_conda),
    ),
  )
endif

if fmt.version().version_compare('>=11')
  # Keeps fmt::format in <fmt/core.h>, which in older versions is far cheaper than <fmt/format.h>.
  add_project_arguments('-DFMT_DEPRECATED_HEAVY_CORE', language: 'cpp')
endif
