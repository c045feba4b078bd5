cmake_minimum_required(VERSION 3.16)
project(my_kernels CXX)

find_package(gradcheck 0.1 REQUIRED)
find_package(doctest REQUIRED)

add_executable(kernel_test kernel_test.cpp)
target_link_libraries(kernel_test PRIVATE gradcheck::gradcheck doctest::doctest)

enable_testing()
add_test(NAME kernels COMMAND kernel_test)
