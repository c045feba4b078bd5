subdir('explore')
subdir('mutate')
sources += files('resize.cpp')
hot_sources += files('inputs.cpp')
sources += files('execute.cpp', 'graph_kernel.cpp', 'guarded_kernel.cpp', 'own_ops.cpp')
hot_sources += files('guarded.cpp')
sources += files('fd.cpp')
hot_sources += files('fd_ladder.cpp', 'fd_probe.cpp')
sources += files('available_memory.cpp', 'jobs.cpp', 'memory_estimate.cpp')
sources += files('check.cpp', 'confirm.cpp', 'definition.cpp', 'draws.cpp', 'exact_probes.cpp', 'examination.cpp', 'graph_ties.cpp', 'heat_map.cpp', 'non_finite.cpp', 'precise.cpp', 'smaller_case.cpp', 'summary.cpp', 'ties.cpp', 'trial.cpp')
hot_sources += files('bias.cpp', 'compare.cpp')
sources += files('estimated.cpp')
sources += files(
  'diagnosis/conditions.cpp',
  'diagnosis/diagnosis.cpp',
  'diagnosis/laboratory.cpp',
  'diagnosis/mix_ups.cpp',
  'diagnosis/places.cpp',
  'diagnosis/precision.cpp',
  'diagnosis/values.cpp',
)
