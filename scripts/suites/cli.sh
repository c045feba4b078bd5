summary='the command, run as a user would'
light=true

run() { run_pytest tests/cli; }
