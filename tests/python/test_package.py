"""The package, installed by each route in a new environment that has no framework."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from checkout import ROOT, copy_checkout, main_build_options

BUILDER = os.environ.get("GRADCHECK_PACKAGE_PYTHON", sys.executable)
SAME_FLAGS = [f"-Csetup-args={option}" for option in main_build_options()]
#: Those that the manylinux tags let a wheel expect of a system.
PROMISED = re.compile(r"/(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+))\.so")


class User:
    """Types commands in a folder that has a checkout and an empty environment."""

    def __init__(self, folder):
        self.folder = folder
        self.shell = []
        self.checkout = copy_checkout(folder / "checkout")
        self.run(BUILDER, "-m", "venv", "--without-pip", "env")

    def run(self, *command, status=0, **variables):
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        done = subprocess.run(
            [*self.shell, *command],
            cwd=self.folder,
            env=environment | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def install(self, *arguments, **options):
        pip = BUILDER, "-m", "pip", "--python", "env/bin/python"
        return self.run(*pip, "install", *arguments, **options)

    def lose_the_build_tools(self):
        """Later commands get a mount namespace without the compiler and the build's libraries."""
        namespace = ["unshare", "--map-root-user", "--mount"]
        if subprocess.run([*namespace, "true"]).returncode != 0:
            pytest.skip("this user may not make a mount namespace")
        linked = re.findall(r"=> (/\S+)", self.run("ldd", ROOT / "build/libgradcheck.so"))
        files = [path for path in linked if not PROMISED.search(path)]
        files += filter(None, map(shutil.which, ["cc", "c++", "as", "ld"]))
        hide = [f"mount --bind /dev/null {shlex.quote(str(Path(it).resolve()))}" for it in files]
        self.shell = [*namespace, "sh", "-ec", "\n".join([*hide, 'exec "$@"']), "sh"]

    def do_the_main_job(self):
        shutil.rmtree(self.checkout)
        run = self.run
        version = run("env/bin/python", "-c", "import gradcheck; print(gradcheck.__version__)")
        assert run("env/bin/gradcheck", "--version") == f"gradcheck {version}"
        softmax = ["env/bin/gradcheck", "run", "@shipped/ops/softmax.json", "--jobs=1"]
        assert "PASSED" in run(*softmax)
        assert "env/bin/python3 has no module 'torch'" in run(*softmax, "--device=torch", status=2)


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


def test_the_portable_wheel(user, tmp_path):
    (user.checkout / ".deps").mkdir()
    (user.checkout / ".deps/venv").symlink_to(Path(BUILDER).parents[1])
    user.run(user.checkout / "scripts/wheel", *main_build_options())
    (wheel,) = (user.checkout / "dist").iterdir()
    assert re.fullmatch(r"gradcheck-[\d.]+-py3-none-manylinux[\w.]+\.whl", wheel.name)
    # Never newer than the builder's glibc, and on Debian 12 as old as RHEL 9's.
    glibc = int(platform.libc_ver()[1].split(".")[1])
    needed = int(re.search(r"manylinux_2_(\d+)", wheel.name)[1])
    assert needed <= (34 if (glibc, platform.machine()) == (36, "x86_64") else glibc)
    plugin = ROOT / "examples/plugin"
    user.run(
        "cc", "-shared", "-fPIC", f"-I{ROOT}/include", plugin / "my_device.c", "-omy.so", "-lm"
    )

    user.lose_the_build_tools()
    user.run("c++", "--version", status=126)
    assert "shared libraries" in user.run(ROOT / "build/gradcheck", "--version", status=127)
    user.install("--no-index", wheel)
    user.do_the_main_job()
    command = "env/bin/gradcheck", "run", "--jobs=1"
    assert "PASSED" in user.run(*command, plugin / "my_cases.json", "--device=./my.so")
    kernels = "--device", ROOT / "examples/python/my_kernels.py", "--python", sys.executable
    assert "PASSED" in user.run(*command, "@shipped/ops/softmax.json", *kernels)

    # The same files, under the frameworks' own Python.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    assert (packages / "gradcheck/py.typed").exists()
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    wrong = example.replace("* weight", "* weight * 1.05")
    (tmp_path / "test_mine.py").write_text(
        f"def test_right():\n    exec({example!r}, {{}})\n\n"
        f"def test_wrong():\n    exec({wrong!r}, {{}})\n"
    )
    session = sys.executable, "-m", "pytest", "test_mine.py", "--gradcheck-json=report.json"
    printed = user.run(*session, status=1, PYTHONPATH=str(packages))
    assert "1 failed, 1 passed" in printed
    assert "1.05 times" in printed
    assert "test_wrong" in user.run("env/bin/gradcheck", "report", "report.json", status=1)


def test_a_source_distribution(user, tmp_path):
    user.run(BUILDER, "-m", "build", "--sdist", *SAME_FLAGS, "--outdir", "dist", user.checkout)
    user.install(*SAME_FLAGS, *(tmp_path / "dist").iterdir())
    user.do_the_main_job()


def test_a_git_url(user):
    user.install(*SAME_FLAGS, f"git+{user.checkout.as_uri()}")
    user.do_the_main_job()
