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
  'elementwise.cpp',
  'functions.cpp',
  'gemm.cpp',
  'gemm_eigen.cpp',
  'move.cpp',
  'sums.cpp',
)

if host_machine.cpu_family() == 'x86_64'
  hot_libraries += static_library(
    'gemm_avx2',
    'gemm_eigen.cpp',
    cpp_args: ['-mavx2', '-mfma', '-DNDEBUG', '-DGRADCHECK_ISA=avx2', '-DEigen=EigenAvx2'],
    include_directories: includes,
    dependencies: eigen,
    override_options: ['optimization=2'],
  )
endif
