summary='reference= on some kernels of Liger, fla, Pallas and OpInfo, on fused kernels and on real models'

prepare() { install_kernel_libraries; }

run() { run_pytest_with_frameworks tests/references; }
