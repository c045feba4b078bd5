unit_tests += {'devices': files('execute_test.cpp', 'protocol_test.cpp')}

if is_variable('cuda_plugin')
  shared_module(
    'host_cuda',
    'plugins/host_cuda.cpp',
    objects: cuda_plugin.extract_objects(cuda_host_code),
    cpp_args: cuda_arguments,
    kwargs: shipped_plugin + {'install': false},
  )
endif
