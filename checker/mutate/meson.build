sources += files('faults.cpp', 'mutant.cpp', 'mutate.cpp')
