"""The wheel, in a new environment that has no framework."""

import os
import subprocess
import sys
import zipfile


def test_the_wheel(tmp_path, root):
    wheel = os.environ["GRADCHECK_WHEEL"]
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def run(*command, status=0):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    assert "gradcheck/py.typed" in zipfile.ZipFile(wheel).namelist()
    builder = os.environ["GRADCHECK_WHEEL_PYTHON"]
    run(builder, "-m", "venv", "--without-pip", "env")
    run(builder, "-m", "pip", "--python", "env/bin/python", "install", "--no-index", wheel)
    version = run("env/bin/python", "-c", "import gradcheck; print(gradcheck.__version__)")
    assert run("env/bin/gradcheck", "--version") == f"gradcheck {version}"

    softmax = ["env/bin/gradcheck", "run", "@shipped/ops/softmax.json", "--jobs=1"]
    assert "PASSED" in run(*softmax)
    assert "env/bin/python3 has no module 'torch'" in run(*softmax, "--device=torch", status=2)
    example = root / "examples/python/my_kernels.py"
    assert "PASSED" in run(*softmax, "--device", example, "--python", sys.executable)
