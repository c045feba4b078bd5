summary='the examples for CI servers, with actionlint'
pip_packages=(pyyaml)

prepare() {
    if ! has actionlint; then
        [[ -x $deps/actionlint/bin/actionlint ]] || from_conda_forge "$deps/actionlint" actionlint
        export PATH=$PATH:$deps/actionlint/bin
    fi
}

run() { run_pytest tests/ci_examples; }
