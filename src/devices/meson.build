sources += files(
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
