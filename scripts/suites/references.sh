summary='the emulation of Triton, and reference= on Liger, fla, Pallas, OpInfo, fused kernels and models'

prepare() { install_kernel_libraries; }

run() { run_pytest_with_frameworks tests/references tests/emulation; }
