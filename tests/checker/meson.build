unit_tests += {'fd': files('fd_test.cpp')}
unit_tests += {'jobs': files('jobs_test.cpp')}
unit_tests += {'wrong_kernels': files('large_cases_test.cpp', 'special_values_test.cpp', 'ties_test.cpp', 'wrong_kernels_test.cpp')}
unit_tests += {'verdict': files('conclusion_test.cpp', 'one_node_test.cpp', 'power_test.cpp')}
unit_tests += {'graphs': files('conventions_test.cpp', 'graph_budgets_test.cpp', 'graph_features_test.cpp')}
unit_tests += {'shadow': files('shadow_test.cpp')}
unit_tests += {'diagnosis': files('diagnosis_test.cpp')}
unit_tests += {'explore': files('explore_test.cpp')}
