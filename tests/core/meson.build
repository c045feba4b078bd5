unit_tests += {'core': files('parallel_test.cpp', 'rounding_test.cpp')}
