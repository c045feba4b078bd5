summary='the C++ unit tests'
light=true

run() { meson test -C "$build" --no-rebuild --print-errorlogs --no-suite pytest; }
