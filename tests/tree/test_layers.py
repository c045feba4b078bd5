"""The source tree keeps the shape that docs/architecture.md describes."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LAYOUT = (ROOT / "docs/architecture.md").read_text().split("\n## Layout\n")[1].split("\n## ")[0]
#: The folders of each row of that section's table, from the top.
LAYERS = [re.findall(r"`([\w/]+/)`", row) for row in re.findall(r"^\| (`.*?) \|", LAYOUT, re.M)]
DEPTH = {folder: depth for depth, folders in enumerate(LAYERS) for folder in folders}


def sources(folder):
    found = [
        p for p in (ROOT / folder).rglob("*") if p.suffix in (".cpp", ".hpp", ".c", ".h", ".cu")
    ]
    assert found, folder
    return {str(path.relative_to(ROOT)): path.read_text() for path in found}


def includes(folder):
    pattern = re.compile(r'^#include ([<"].*)[>"]', re.M)
    return [
        (path, name) for path, text in sources(folder).items() for name in pattern.findall(text)
    ]


def test_every_folder_has_its_layer():
    folders = [*(ROOT / "src").iterdir(), *(ROOT / "src/base").iterdir()]
    found = {f"{p.relative_to(ROOT)}/" for p in folders if p.is_dir()}
    assert found - {"src/base/"} <= DEPTH.keys()


def test_includes_run_downward():
    def upward(folder, name):
        paths = (name[1:], f"src/{name[1:]}")
        target = next((it for it in DEPTH for path in paths if path.startswith(it)), folder)
        return name.startswith('"') and target != folder and DEPTH[target] <= DEPTH[folder]

    assert [it for folder in DEPTH for it in includes(folder) if upward(folder, it[1])] == []


def test_public_headers_need_only_the_standard_library():
    own = re.compile(r"<(gradcheck/\w+\.hpp|\w+|std\w+\.h|string\.h)")
    assert [it for it in includes("include/") if not own.fullmatch(it[1])] == []


def test_heavy_libraries_stay_in_their_folder():
    homes = {"<boost/multiprecision": "src/base/scalar/", "<Eigen": "src/base/array/"}
    for library, home in homes.items():
        assert {it for it in DEPTH for _, name in includes(it) if name.startswith(library)} == {
            home
        }


def test_the_checker_names_no_op_and_no_device():
    names = {path.stem for path in (ROOT / "specs/ops").iterdir()} - {"slice"}  # Also a finding.
    names |= {"cpu", "onednn", "opencl", "cuda", "torch", "jax", "paddle"}
    literals = {
        (path, word)
        for path, text in sources("checker/").items()
        for word in re.findall(r'"(\w+)"', text)
    }
    assert [it for it in literals if it[1] in names] == []


def test_every_op_has_a_file_of_its_own():
    entries = [
        (Path(path).stem, text)
        for path, text in sources("ops/").items()
        for _ in re.findall(r"^const (?:Catalogued|Registered)\w*[< ]", text, re.M)
    ]
    names = sorted(path.stem for path in (ROOT / "specs/ops").iterdir())
    assert sorted(name for name, _ in entries) == names
    assert [name for name, text in entries if f'"{name}"' not in text] == []
