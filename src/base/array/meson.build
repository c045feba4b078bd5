sources += files(
  'error_model.cpp',
  'passes.cpp',
)
hot_sources += files(
  'allowance.cpp',
  'arithmetic.cpp',
  'bilinear.cpp',
  'blocks.cpp',
  'body.cpp',
  'choose.cpp',
  'deferred.cpp',
  'dtypes.cpp',
  'elementwise.cpp',
  'functions.cpp',
  'gemm.cpp',
  'move.cpp',
  'pattern.cpp',
  'shadow.cpp',
  'sums.cpp',
  'tensor_cores.cpp',
)

instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {'avx2': ['-mavx2', '-mfma'], 'avx512': ['-mavx512f', '-mavx512dq', '-mfma']}
endif
foreach isa, flags : instruction_sets
  hot_libraries += static_library(
    'gemm_' + isa,
    'gemm_eigen.cpp',
    cpp_args: flags + ['-DNDEBUG', '-DGRADCHECK_ISA=' + isa, '-DEigen=Eigen_' + isa],
    include_directories: includes,
    dependencies: eigen,
    override_options: ['optimization=2'],
  )
endforeach
