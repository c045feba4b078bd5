unit_tests += {'fd': files('fd_test.cpp')}
unit_tests += {'jobs': files('jobs_test.cpp')}
