summary='the unit tests and the plug-in workers under AddressSanitizer and UBSan'

run() {
    local build=$root/build-sanitize
    # The last -O wins, and instrumented code is slow to optimise.
    configure -Db_sanitize=address,undefined -Dauto_features=disabled -Dmerged=true \
        -Dcpp_args='-Og -fno-sanitize-recover=all' -Dc_args=-fno-sanitize-recover=all
    compile
    # Whole stacks for each allocation take a third of the time. Leak detection needs two frames.
    export ASAN_OPTIONS=malloc_context_size=2:${ASAN_OPTIONS:-}
    meson test -C "$build" --no-rebuild --print-errorlogs --no-suite pytest
    # The plug-ins that die on purpose must do so by their own signals.
    GRADCHECK_PROGRAM=$build/gradcheck ASAN_OPTIONS=$ASAN_OPTIONS:handle_segv=0 \
        run_pytest tests/cli/test_plugins.py
}
