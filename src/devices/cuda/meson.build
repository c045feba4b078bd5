# nvcc is run as a plain program: Meson's own CUDA support lags each new toolkit.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
if not nvcc.found()
  subdir_done()
endif
fs = import('fs')
toolkit = fs.parent(fs.parent(nvcc.full_path()))
toolkit_libraries = [toolkit / 'lib64', toolkit / 'lib']
cudart = cpp.find_library('cudart', dirs: toolkit_libraries, required: get_option('cuda'))
cudnn = cpp.find_library('cudnn', dirs: toolkit_libraries, required: get_option('cuda'))
if not (cudart.found() and cudnn.found())
  subdir_done()
endif

small_kernels = custom_target(
  'small_kernels',
  input: 'small_kernels.cu',
  output: 'small_kernels.o',
  depfile: 'small_kernels.d',
  command: [
    nvcc, '-std=c++20', '-arch=' + get_option('nvcc_arch'), '-Xcompiler=-fPIC,-fvisibility=hidden',
    '-I' + meson.project_source_root() / 'include', '-I' + meson.project_source_root() / 'src',
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ],
)

product += shared_module(
  'cuda',
  'convolution.cpp',
  'cuda.cpp',
  small_kernels,
  cpp_args: toolkit == '/usr' ? [] : ['-isystem', toolkit / 'include'],
  dependencies: [cudart, cudnn],
  install_rpath: ':'.join(toolkit_libraries),
  kwargs: shipped_plugin,
)
