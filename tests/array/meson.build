unit_tests += {'array': files('numbers_test.cpp')}
