sources += files('draws.cpp', 'resize.cpp', 'smaller_case.cpp')
hot_sources += files('inputs.cpp')
