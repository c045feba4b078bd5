"""A copy of the working tree, for tests that build it again."""

import json
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def copy_checkout(folder):
    """Makes `folder` a git repository whose one commit has the files as they are now."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in [
        ["init", "--quiet"],
        ["add", "--all"],
        [*author, "commit", "--no-gpg-sign", "-m", "Copy"],
    ]:
        subprocess.run(["git", *command], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return folder


def main_build_options(project=""):
    """With this and the main build's Meson, a compiler cache has every object already."""
    options = json.loads((ROOT / "build/meson-info/intro-buildoptions.json").read_text())
    values = {option["name"]: str(option["value"]).lower() for option in options}
    common = [f"-D{name}={values[name]}" for name in ("werror", "optimization")]
    return [*common, f"-D{project}merged={values['merged']}"]
