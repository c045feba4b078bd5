"""Serves a Python device to the `gradcheck` command, which runs this file as a script.

The interpreter need not have the package installed, and may have another version of it, so the
package is loaded from this folder under its usual name.
"""

import importlib
import importlib.util
import os
import sys


def main() -> int:
    if sys.version_info < (3, 10):  # noqa: UP036
        print(f"{sys.executable} is older than Python 3.10; name another with --python")
        return 2
    package = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [
        entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(package)
    ]
    spec = importlib.util.spec_from_file_location("gradcheck", os.path.join(package, "__init__.py"))
    assert spec and spec.loader
    sys.modules["gradcheck"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["gradcheck"])
    return int(importlib.import_module("gradcheck._serve").serve(sys.argv[1]))


if __name__ == "__main__":
    sys.exit(main())
