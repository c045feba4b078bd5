unit_tests += {'array': files('numbers_test.cpp', 'tensor_cores_test.cpp')}
