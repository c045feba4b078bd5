summary='meson install, and C++ projects that use it'
apt_packages=(cmake)

run() { run_pytest tests/install; }
