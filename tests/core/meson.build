unit_tests += {'core': files('rounding_test.cpp')}
