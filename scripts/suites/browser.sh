summary='the HTML report in headless Chromium'
apt_packages=(chromium)
pip_packages=(playwright)

run() { run_pytest tests/browser; }
