unit_tests += {'fd': files('fd_test.cpp')}
