"""These tests need the frameworks and the kernel libraries: see scripts/suites/references.sh."""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # The tests themselves run in parallel.
