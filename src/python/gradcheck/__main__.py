"""The `gradcheck` command of the installed package."""

import os
import sys

from ._native import library_path


def main() -> None:
    """Becomes the program, which then finds this environment's Python first."""
    folder = library_path().parent
    program = folder / "gradcheck-program"
    if not program.exists():
        sys.exit("Outside a wheel, run the gradcheck program itself.")
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    os.execv(program, ["gradcheck", *sys.argv[1:]])


if __name__ == "__main__":
    main()
