sources += files(
  'available_memory.cpp',
  'execute.cpp',
  'graph_kernel.cpp',
  'guarded_kernel.cpp',
  'jobs.cpp',
  'memory_estimate.cpp',
  'own_ops.cpp',
)
hot_sources += files('guarded.cpp')
