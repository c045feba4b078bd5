hot_sources += files('inputs.cpp')
