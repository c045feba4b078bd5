sources += files(
  'cpu/analytic_kernel.cpp',
  'cpu/cpu.cpp',
  'cpu/emulated.cpp',
  'isolation/protocol.cpp',
  'isolation/server.cpp',
  'isolation/shared_memory.cpp',
  'isolation/supervisor.cpp',
  'isolation/worker.cpp',
  'open.cpp',
  'plugin/call_view.cpp',
  'plugin/loader.cpp',
  'plugin/plugin_device.cpp',
)

# The worker and the shipped plug-ins are installed in this folder beside the library.
companions_dir = get_option('libdir') / 'gradcheck'
dl = cpp.find_library('dl', required: false)
library_deps += [dl]

subdir('worker')

kit = static_library(
  'kit',
  'gpu/gpu.cpp',
  'kit/kit.cpp',
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
  build_by_default: false,
)
shipped_plugin = {
  'name_prefix': '',
  'include_directories': includes,
  'link_with': kit,
  'gnu_symbol_visibility': 'hidden',
  # Meson lets a module leave symbols undefined. Sanitizers need that; other builds do not.
  'link_args': get_option('b_sanitize') == 'none' ? ['-Wl,--no-undefined'] : [],
  'install': true,
  'install_dir': companions_dir,
}

# A wheel or a subproject gets a plug-in only by asking for it.
is_embedded = get_option('wheel') or meson.is_subproject()

subdir('cuda')
subdir('onednn')
subdir('opencl')
