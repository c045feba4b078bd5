unit_tests += {'spec': files('inputs_test.cpp', 'spec_test.cpp')}
