sources += files('faults.cpp', 'mixed_faults.cpp', 'mutant.cpp', 'mutate.cpp', 'truth_device.cpp')
