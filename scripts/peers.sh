# Installs the libraries that several suites check. Needs common.sh.
# shellcheck shell=bash

install_onednn() { [[ -d $deps/onednn/include ]] || from_conda_forge "$deps/onednn" onednn=3.13; }

install_nvcc() {
    if ! has nvcc && [[ ! -x /usr/local/cuda/bin/nvcc ]]; then
        [[ -x $deps/cuda/bin/nvcc ]] ||
            from_conda_forge "$deps/cuda" cuda-nvcc-impl cuda-cudart-dev 'cudnn>=9,<10'
        export PATH=$PATH:$deps/cuda/bin
    fi
}

# GRADCHECK_FRAMEWORKS names an environment that has all that this file would install there already.
frameworks=${GRADCHECK_FRAMEWORKS:-$deps/frameworks}

install_frameworks() {
    [[ -z ${GRADCHECK_FRAMEWORKS:-} && ! -e $frameworks/ready ]] || return 0
    note "Installing PyTorch, JAX and PaddlePaddle in $frameworks"
    # The versions of docs/defects.md. conda-forge's PyTorch comes without gigabytes of CUDA.
    local from_pypi=('paddlepaddle==3.3.1' 'transformers==5.27.1' pytest pytest-xdist)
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

# Adds to that environment the kernels of tests/references, and what OpInfo imports.
install_kernel_libraries() {
    install_frameworks
    [[ -z ${GRADCHECK_FRAMEWORKS:-} ]] || return 0
    local pip=("$frameworks/bin/python" -m pip install --no-compile)
    # Without their dependencies, which would bring a PyTorch for CUDA.
    quietly "${pip[@]}" --no-deps 'triton==3.6.0' 'liger-kernel==0.8.7' 'fla-core==0.6.2'
    quietly "${pip[@]}" 'einops==0.8.2' 'expecttest==0.3.0'
}

# The same versions for CUDA, in an environment of their own. PyTorch brings Triton 3.6.0.
gpu_frameworks=${GRADCHECK_FRAMEWORKS:-$deps/gpu-frameworks}

install_gpu_frameworks() {
    [[ -z ${GRADCHECK_FRAMEWORKS:-} && ! -e $gpu_frameworks/ready ]] || return 0
    note "Installing PyTorch and JAX for CUDA in $gpu_frameworks"
    if has micromamba; then
        quietly micromamba create -y -p "$gpu_frameworks" -c conda-forge python=3.12 pip
    else
        python3 -m venv "$gpu_frameworks"
    fi
    quietly "$gpu_frameworks/bin/python" -m pip install 'torch==2.10.0' 'jax[cuda12]==0.10.2' \
        'liger-kernel==0.8.7' 'fla-core==0.6.2' 'transformers==5.27.1' pytest
    touch "$gpu_frameworks/ready"
}

# run_pytest in the frameworks' environment, with the package that was built.
run_pytest_with_frameworks() {
    PYTHONPATH=$build/python PATH=$frameworks/bin:$PATH run_pytest -n "$(nproc)" "$@"
}
