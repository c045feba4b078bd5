wanted = get_option('onednn').disable_auto_if(is_embedded)

# oneDNN ships no pkg-config file. scripts/test --all installs it in .deps/onednn.
prefix = meson.project_source_root() / get_option('onednn_prefix')
in_prefix = import('fs').is_dir(prefix / 'include')
dnnl_arguments = in_prefix ? ['-isystem', prefix / 'include'] : []
dnnl = cpp.find_library(
  'dnnl',
  dirs: in_prefix ? [prefix / 'lib', prefix / 'lib64'] : [],
  required: wanted,
)
# Group normalisation came in 3.3.
is_recent = dnnl.found() and cpp.has_header_symbol(
  'oneapi/dnnl/dnnl.h',
  'dnnl_group_normalization_forward_primitive_desc_create',
  args: dnnl_arguments,
)
if not wanted.require(is_recent, error_message: 'oneDNN 3.3 or later is needed').allowed()
  subdir_done()
endif

product += shared_module(
  'onednn',
  'elementwise.cpp',
  'normalization.cpp',
  'onednn.cpp',
  'products.cpp',
  'resizing.cpp',
  'session.cpp',
  cpp_args: dnnl_arguments,
  dependencies: dnnl,
  install_rpath: in_prefix ? prefix / 'lib' : '',
  # It only describes work to oneDNN, whose header is slow to optimise.
  override_options: ['optimization=0'],
  kwargs: shipped_plugin,
)
