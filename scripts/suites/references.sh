summary='reference= on some kernels of Liger, fla, Pallas and OpInfo, and on fused kernels'

prepare() { install_kernel_libraries; }

run() { run_pytest_with_frameworks tests/references; }
