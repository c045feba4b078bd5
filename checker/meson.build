hot_sources += files('inputs.cpp')
sources += files('execute.cpp', 'graph_kernel.cpp', 'guarded_kernel.cpp')
hot_sources += files('guarded.cpp')
