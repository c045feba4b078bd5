summary='the onednn, opencl and cuda devices'
apt_packages=(ocl-icd-opencl-dev opencl-clhpp-headers pocl-opencl-icd)
meson_options=(-Donednn=enabled -Dopencl=enabled -Dcuda=enabled)

prepare() {
    install_onednn
    install_nvcc
}

run() { run_pytest tests/devices; }
