wanted = get_option('cuda').disable_auto_if(is_embedded)

# nvcc is run as a plain program: Meson's own CUDA support lags each new toolkit.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: wanted)
if not nvcc.found()
  subdir_done()
endif
fs = import('fs')
toolkit = fs.parent(fs.parent(nvcc.full_path()))
toolkit_libraries = [toolkit / 'lib64', toolkit / 'lib']
cudart = cpp.find_library('cudart', dirs: toolkit_libraries, required: wanted)
cudnn = cpp.find_library('cudnn', dirs: toolkit_libraries, required: wanted)
cuda_arguments = []
foreach folder : [toolkit, toolkit / 'targets' / host_machine.cpu_family() + '-linux']
  if folder != '/usr' and fs.is_dir(folder / 'include')
    cuda_arguments += ['-isystem', folder / 'include']
  endif
endforeach
nvcc_command = [nvcc, '-std=c++20', '-arch=' + get_option('nvcc_arch')]
is_usable = (
  cudart.found()
  and cudnn.found()
  and cpp.has_header_symbol('cudnn.h', 'CUDNN_STATUS_CATEGORY', args: cuda_arguments)
  and run_command(nvcc_command, '-E', '-x', 'cu', '/dev/null', check: false).returncode() == 0
)
needs = 'cuDNN 9 is needed, and an nvcc that takes C++20, this compiler and -Dnvcc_arch'
if not wanted.require(is_usable, error_message: needs).allowed()
  subdir_done()
endif

small_kernels = custom_target(
  'small_kernels',
  input: 'small_kernels.cu',
  output: 'small_kernels.o',
  depfile: 'small_kernels.d',
  command: [
    nvcc_command, '-Xcompiler=-fPIC,-fvisibility=hidden',
    '-I' + meson.project_source_root() / 'include', '-I' + meson.project_source_root() / 'src',
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ],
)

cuda_host_code = files('convolution.cpp', 'cuda.cpp')

cuda_plugin = shared_module(
  'cuda',
  cuda_host_code,
  small_kernels,
  cpp_args: cuda_arguments,
  dependencies: [cudart, cudnn],
  install_rpath: ':'.join(toolkit_libraries),
  kwargs: shipped_plugin,
)
product += [cuda_plugin]
