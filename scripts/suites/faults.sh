summary='the zoo of faulty and correct kernels, and the diagnosis'
light=true

run() { run_pytest tests/faults; }
