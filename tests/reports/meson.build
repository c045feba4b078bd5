unit_tests += {'reports': files('gate_test.cpp', 'records_test.cpp')}
