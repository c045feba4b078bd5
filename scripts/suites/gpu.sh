summary="on an NVIDIA GPU: the cuda device, the frameworks, Triton, and the emulations against it"

has_gpu() { [[ $(nvidia-smi --list-gpus 2>/dev/null) == GPU* ]]; }

if has_gpu; then meson_options=(-Dcuda=enabled); fi

prepare() {
    has_gpu || return 0
    install_nvcc
    install_gpu_frameworks
}

run() {
    if ! has_gpu; then
        note "Skipped: nvidia-smi lists no GPU."
        return 0
    fi
    # One process at a time. A framework that cannot see the GPU is an error here, and no skip.
    PYTHONPATH=$build/python PATH=$gpu_frameworks/bin:$PATH run_pytest tests/gpu --gpu=required
}
