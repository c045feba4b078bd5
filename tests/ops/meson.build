unit_tests += {'ops': files('catalogue_test.cpp')}
