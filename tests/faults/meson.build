zoo_kernels = []
foreach accumulator : ['float', 'double']
  zoo_kernels += static_library(
    'zoo_' + accumulator,
    'kernels/elementwise.cpp',
    'kernels/indexing.cpp',
    'kernels/kit.cpp',
    'kernels/normalisation.cpp',
    'kernels/products.cpp',
    'kernels/quantised.cpp',
    'kernels/reductions.cpp',
    'kernels/softmax.cpp',
    cpp_args: ['-DZOO_ACCUMULATOR=' + accumulator, '-DZOO_NAMESPACE=in_' + accumulator],
    include_directories: public_includes,
    gnu_symbol_visibility: 'hidden',
  )
endforeach

shared_module(
  'zoo',
  'kernels/plugin.cpp',
  name_prefix: '',
  include_directories: public_includes,
  link_whole: zoo_kernels,
  gnu_symbol_visibility: 'hidden',
)
