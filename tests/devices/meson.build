unit_tests += {'devices': files('execute_test.cpp')}
