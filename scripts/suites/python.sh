summary='the Python package, its wheel, and PyTorch, JAX and PaddlePaddle on the required cases'
apt_packages=(ccache)
# Without a second Meson, which would come first on PATH and build with other flags.
pip_packages=(--no-deps meson-python pyproject-metadata packaging patchelf)

# GRADCHECK_FRAMEWORKS names an environment that has the frameworks and pytest-xdist already.
frameworks=${GRADCHECK_FRAMEWORKS:-$deps/frameworks}

prepare() {
    [[ -z ${GRADCHECK_FRAMEWORKS:-} && ! -e $frameworks/ready ]] || return 0
    note "Installing PyTorch, JAX and PaddlePaddle in $frameworks"
    # The versions of docs/defects.md. conda-forge's PyTorch comes without gigabytes of CUDA.
    local from_pypi=('paddlepaddle==3.3.1' pytest pytest-xdist)
    if has micromamba; then
        quietly micromamba create -y -p "$frameworks" -c conda-forge python=3.12 pip \
            'pytorch=2.10.0=cpu*' 'jax=0.10.2' 'jaxlib=*=cpu*'
    else
        python3 -m venv "$frameworks"
        from_pypi+=('torch==2.10.0' 'jax==0.10.2')
    fi
    quietly "$frameworks/bin/python" -m pip install --no-compile "${from_pypi[@]}"
    touch "$frameworks/ready"
}

run() {
    # With the Meson and the flags of the main build, a compiler cache has every object already.
    local same=()
    ! grep -q -e -Werror "$build/compile_commands.json" || same=(-Csetup-args=-Dwerror=true)
    rm -rf "$build/wheel"
    MESON=$(sed -n 's/^ *command = \(.*meson\) --internal regenerate.*/\1/p' "$build/build.ninja") \
        quietly python3 -m pip wheel --no-build-isolation --no-deps "${same[@]}" -w "$build/wheel" .
    GRADCHECK_WHEEL=$(echo "$build"/wheel/*.whl) GRADCHECK_WHEEL_PYTHON=$deps/venv/bin/python3 \
        PYTHONPATH=$build/python \
        PATH=$frameworks/bin:$PATH run_pytest -n "$(nproc)" tests/python
}
