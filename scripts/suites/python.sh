summary='the Python package by each route, and PyTorch, JAX and PaddlePaddle on the required cases'
apt_packages=(ccache git mount util-linux)
pip_packages=(build auditwheel patchelf wheel)

prepare() { install_frameworks; }

run() {
    # pip would bring a newer Meson, whose other flags would defeat the compiler cache.
    MESON=$(sed -n 's/^ *command = \(.*meson\) --internal regenerate.*/\1/p' "$build/build.ninja") \
    GRADCHECK_PACKAGE_PYTHON=$deps/venv/bin/python3 run_pytest_with_frameworks tests/python
}
