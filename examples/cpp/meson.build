project('my_kernels', 'cpp', default_options: ['cpp_std=c++20'])

# An installed gradcheck, or else a checkout at subprojects/gradcheck.
gradcheck = dependency('gradcheck', fallback: 'gradcheck')

test('kernels', executable('kernel_test', 'kernel_test.cpp', dependencies: [gradcheck, dependency('doctest', required: false)]))
