sources += files('exact_probes.cpp', 'examination.cpp', 'modes.cpp', 'reruns.cpp', 'trial.cpp', 'wider_run.cpp')
