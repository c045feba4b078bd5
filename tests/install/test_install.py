"""An installed tree that has been moved, and the example project built against it."""

import json
import os
import shlex
import shutil
import subprocess

import pytest
from checkout import ROOT, copy_checkout, main_build_options


def run(*command, cwd, **variables):
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in variables.items()}},
        text=True,
        capture_output=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run(
        "meson",
        "install",
        "-C",
        ROOT / "build",
        "--no-rebuild",
        "--destdir",
        folder,
        cwd=folder,
    )
    return next(folder.rglob("bin/gradcheck")).parents[1].rename(folder / "moved")


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(ROOT / "examples" / "cpp", tmp_path / "project")


def test_the_program_needs_nothing_of_the_checkout(prefix, tmp_path):
    assert not any(path.is_symlink() for path in prefix.rglob("*"))
    program = tmp_path / "link"
    program.symlink_to(prefix / "bin" / "gradcheck")
    assert f"=> {prefix}/" in run("ldd", program.resolve(), cwd=tmp_path)
    # Only the installed copy has this one.
    specs = prefix / "share" / "gradcheck" / "specs"
    (specs / "required" / "reverse.json").rename(specs / "marked.json")
    policy = ["--policy", "@shipped/policies/tf32.json"]
    report = run(program, "run", "@shipped/marked.json", *policy, "--json", "-", cwd=tmp_path)
    assert json.loads(report)["summary"]["pass"] > 50
    assert (specs / "spec.schema.json").exists()


def test_the_built_devices_are_installed(prefix):
    built = {path.name for path in ROOT.glob("build/src/devices/*/*.so")}
    installed = {path.name for path in next(prefix.rglob("gradcheck-worker")).parent.iterdir()}
    assert built <= installed


def compile_with_pkg_config(prefix, source, project):
    search = next(prefix.rglob("gradcheck.pc")).parent
    flags = run(
        "pkg-config",
        "--cflags",
        "--libs",
        "gradcheck",
        cwd=project,
        PKG_CONFIG_PATH=search,
    )
    run(
        "c++",
        "-std=c++20",
        source,
        *shlex.split(flags),
        "-o",
        "test",
        cwd=project,
    )


def test_pkg_config(prefix, project):
    compile_with_pkg_config(prefix, "kernel_test.cpp", project)
    assert "2 passed" in run("./test", cwd=project)


def test_an_op_added_from_outside(prefix, tmp_path):
    example = ROOT / "examples" / "op"
    compile_with_pkg_config(prefix, example / "scan.cpp", tmp_path)
    assert run("./test", example / "scan.json", cwd=tmp_path).count("PASS scan/") == 16


def test_cmake(prefix, project):
    run(
        "cmake",
        "-B",
        "build",
        "-G",
        "Ninja",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        cwd=project,
    )
    run("cmake", "--build", "build", cwd=project)
    assert "2 passed" in run("build/kernel_test", cwd=project)


def test_meson_subproject(project, tmp_path):
    """Builds the library again, with the main build's flags, which a compiler cache has seen."""
    checkout = copy_checkout(tmp_path / "checkout")
    (project / "subprojects").mkdir()
    (project / "subprojects" / "gradcheck").symlink_to(checkout)
    # The cache knows sources by their paths. From this folder, `..` is the subproject too.
    build = checkout / "build"
    # And `.` has the sources that Meson writes.
    build.mkdir()
    for name in ["packaging", "reports", "src"]:
        (build / name).symlink_to(f"subprojects/gradcheck/{name}")
    launcher = tmp_path / "launcher"
    launcher.write_text(
        "#!/usr/bin/env bash\n"
        'set -- "${@//"../../project/subprojects/gradcheck"/..}"\n'
        'set -- "${@/#"-Isubprojects/gradcheck/"/-I}"\n'
        'set -- "${@/#"-Isubprojects/gradcheck"/-I.}"\n'
        'exec ccache "${@/#"subprojects/gradcheck/packaging/"/packaging/}"\n'
    )
    launcher.chmod(0o755)
    options = [
        "-Ddebug=false",
        *main_build_options("gradcheck:"),
    ]
    compiler = f"{launcher} {os.environ.get('CXX', 'c++')}"
    run(
        "meson",
        "setup",
        build,
        "--force-fallback-for=gradcheck",
        *options,
        cwd=project,
        CXX=compiler,
    )
    run("ninja", "kernel_test", cwd=build)
    assert run("meson", "test", "--list", "--no-rebuild", cwd=build).split() == ["kernels"]
    assert "/subprojects/gradcheck/libgradcheck.so" in run("ldd", "kernel_test", cwd=build)
    assert "2 passed" in run(build / "kernel_test", cwd=project)


def test_a_build_names_every_missing_library(tmp_path):
    """As the message of `pip install` does, which is Meson's."""
    for name in ["eigen3", "nlohmann_json", "CLI11", "pugixml"]:
        folder = run("pkg-config", "--variable=pcfiledir", name, cwd=tmp_path).strip()
        shutil.copy(f"{folder}/{name}.pc", tmp_path)
    hidden = {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": "", "CMAKE": "false"}
    command = ["meson", "setup", tmp_path / "build", ROOT, "-Dwheel=true"]
    done = subprocess.run(command, env=os.environ | hidden, text=True, capture_output=True)
    assert done.returncode == 1
    assert "  apt-get install libfmt-dev libtbb-dev\n" in done.stdout
    assert "  conda install -c conda-forge fmt tbb-devel\n" in done.stdout


def test_the_headers_declare_all_that_the_first_release_did(prefix):
    flags = "-std=c++20", "-fsyntax-only", "-Wno-invalid-offsetof", "-I", prefix / "include"
    run("c++", *flags, "-x", "c++", ROOT / "tests/data/v1/interface.cpp.txt", cwd=prefix)
