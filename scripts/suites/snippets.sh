summary='every command and snippet of the manual'
apt_packages=(jq)
meson_options=(-Donednn=enabled)

prepare() {
    install_onednn
    install_kernel_libraries
}

run() { run_pytest_with_frameworks tests/manual/test_snippets.py; }
