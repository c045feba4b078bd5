"""C plug-ins, built here as a vendor would: loading, isolation and the checks around each call."""

import json
import os
import pty
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from small_cases import recorded, refused, tanh, without_timings

PLUGINS = Path(__file__).resolve().parents[1] / "devices" / "plugins"
PASSES = ["forward", "backward", "double backward"]
RESULTS = ["y", "grad.x", "grad2.x"]


def compile_plugin(gradcheck, source, *flags, include=None):
    """Builds in the test's folder, from nothing of the project but the one header."""
    if include is None:
        include = gradcheck.folder / "include"
        (include / "gradcheck").mkdir(parents=True, exist_ok=True)
        shutil.copy(gradcheck.root / "include/gradcheck/plugin.h", include / "gradcheck")
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fvisibility=hidden"]
    command = ["cc", "-shared", "-fPIC", *strict, f"-I{include}", *flags, source, "-lm"]
    subprocess.run([*command, "-o", "device.so"], cwd=gradcheck.folder, check=True)
    return "./device.so"


def faulty(gradcheck, fault, where=0, *flags):
    """The arguments of a run whose middle case meets the fault."""
    defines = [f'-DFAULT="{fault}"', f"-DPASS={where}", *flags]
    device = compile_plugin(gradcheck, PLUGINS / "faulty.c", *defines)
    sizes = {"before": 12, "struck": 13, "after": 14}
    cases = [{"name": name, "inputs": {"x": {"shape": [n]}}} for name, n in sizes.items()]
    return gradcheck.spec(*cases, defaults={"op": "tanh", "dtypes": ["fp32"]}), "--device", device


def struck(gradcheck, *arguments, status=1):
    before, result, after = gradcheck.report(*arguments, status=status)["results"]
    assert before["status"] == after["status"] == "pass"
    return result


def statuses(result):
    return {tensor["name"]: tensor["status"] for tensor in result["tensors"]}


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("flags", [[], ["-include", "dlpack/dlpack.h"]], ids=["alone", "dlpack"])
def test_the_example_passes(gradcheck, flags):
    example = gradcheck.root / "examples/plugin"
    device = compile_plugin(gradcheck, example / "my_device.c", *flags)
    results = gradcheck.report(example / "my_cases.json", "--device", device, "--strict")["results"]
    assert [result["status"] for result in results] == ["pass"] * 6
    assert [result["tensors"][-1]["oracle"] for result in results[::2]] == ["precise"] * 2 + ["fd"]


@pytest.mark.parametrize("overrun", [False, True])
def test_a_plugin_of_the_first_abi_still_works(gradcheck, overrun):
    frozen = PLUGINS / "abi_1_0"
    flags = ["-DOVERRUN"] * overrun
    device = compile_plugin(gradcheck, frozen / "own_memory.c", *flags, include=frozen)
    spec = gradcheck.spec(
        {"name": "product", "op": "scaled_product", "attrs": {"factor": 2.5}, "wrt": ["b"]},
        {"name": "energy", "op": "energy"},
        defaults={"inputs": {"a": {"shape": [2, 5]}, "b": {"shape": [2, 5]}}, "dtypes": ["fp64"]},
    )
    for result in gradcheck.report(spec, "--device", device, status=int(overrun))["results"]:
        assert result["device"] == "abi_1_0"
        assert result["status"] == ("fail" if overrun else "pass")
        assert ("past its end" in result["message"]) == overrun
        assert overrun or statuses(result)["grad.b"] == "pass"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("next_major", "built for version 2."),
        ("tiny_struct", "struct_size of 16"),
        ("no_run", "does not set `run`"),
        ("bad_policy", "did you mean 'tier'"),
        ("misspelt_policy", "did you mean 'tanh'"),
        ("no_hardware", "the board is unplugged"),
        ("dies_opening", "SIGABRT"),
    ],
)
def test_a_plugin_that_will_not_open_says_why(gradcheck, fault, cause):
    done = gradcheck("run", *faulty(gradcheck, fault), status=2)
    assert "cannot open device './device.so'" in done.stderr
    assert cause in done.stderr


def test_a_file_that_is_no_plugin_says_why(gradcheck):
    def cause(device):
        return gradcheck("devices", device, status=2).stderr

    assert "No such file" in cause("missing.so")
    assert "did you mean 'onednn'" in cause("onedn")
    (gradcheck.folder / "text.c").write_text("int unrelated;\n")
    assert "does not load as a shared library" in cause("text.c")
    assert "does not export the symbol" in cause(compile_plugin(gradcheck, "text.c"))


@pytest.mark.parametrize("fault", ["none", "next_minor", "refuses_strides"])
def test_a_right_plugin_passes_and_its_printing_stays_out_of_the_report(gradcheck, fault):
    arguments = faulty(gradcheck, fault)
    assert struck(gradcheck, *arguments, "--strict", status=0)["repeatable"]
    shown = gradcheck("run", *arguments, "--show-output", "--json", "-")
    assert json.loads(shown.stdout)["summary"]["pass"] == 3
    assert "{opening" in shown.stderr


@pytest.mark.parametrize(
    ("fault", "where", "cause"),
    [
        ("segfault", 0, "SIGSEGV"),
        ("segfault", 1, "SIGSEGV"),
        ("segfault", 2, "SIGSEGV"),
        ("segfault_leaving_a_child", 0, "SIGSEGV"),
        ("wild_write", 1, "SIGSEGV"),
        ("abort", 1, "SIGABRT"),
        ("exit", 2, "exited with status 0"),
        ("lives_on_in_a_child", 1, "exited with status 0"),
        ("killed", 1, "SIGKILL (as when out of memory)"),
        ("hang", 1, "timed out after 2 s"),
        ("flood", 0, "timed out after 2 s"),
        ("garble", 0, "cannot read"),
        ("error", 1, "out of registers"),
    ],
)
def test_a_breakdown_costs_one_result(gradcheck, fault, where, cause):
    jobs = 1 + where  # One worker is replaced; with more, the others are not disturbed.
    result = struck(gradcheck, *faulty(gradcheck, fault, where), "--timeout", 2, "--jobs", jobs)
    assert result["status"] == "crash"
    assert f"the {PASSES[where]} pass" in result["message"]
    assert cause in result["message"]
    assert "{last words" in result["output"]
    assert len(result["output"]) < 10_000


@pytest.mark.parametrize(
    ("fault", "activity"), [("dies_when_asked", "support query"), ("dies_releasing", "releasing")]
)
def test_a_breakdown_between_passes_costs_one_result(gradcheck, fault, activity):
    result = struck(gradcheck, *faulty(gradcheck, fault), "--jobs", 1)
    assert result["status"] == "crash"
    assert activity in result["message"]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT, None])
def test_no_worker_outlives_the_run(gradcheck, ending):
    command = [gradcheck.program, "run", *faulty(gradcheck, "hang"), "--timeout"]
    with subprocess.Popen([*command, "100" if ending else "2"], cwd=gradcheck.folder) as run:
        eventually((gradcheck.folder / "pids").exists)
        pids = (gradcheck.folder / "pids").read_text().split()
        if ending:
            assert all(map(is_running, pids))
            os.kill(run.pid, ending)
    eventually(lambda: not any(map(is_running, pids)))


@pytest.mark.parametrize(
    ("fault", "where"),
    [
        *(("forks", where) for where in range(3)),
        ("forks_a_lingerer", 0),
        ("forks_when_asked", 0),
        ("forks_opening", 0),
        ("forks_loading", 0),
    ],
)
def test_a_right_plugin_may_fork(gradcheck, fault, where):
    result = struck(gradcheck, *faulty(gradcheck, fault, where), "--jobs=1", status=0)
    assert result["status"] == "pass"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize(
    ("command", "fault"),
    [
        ("run SPEC", "hangs_loading"),
        ("run SPEC", "hangs_opening"),
        ("run SPEC --jobs=1", "hangs_reopening"),
        ("explore tanh", "hangs_opening"),
        ("explore tanh", "hangs_reopening"),
        ("list SPEC", "hangs_opening"),
        ("devices", "hangs_loading"),
    ],
)
def test_a_signal_does_not_wait_for_a_plugin_to_open(gradcheck, command, fault, ending):
    spec, *device = faulty(gradcheck, fault)
    with subprocess.Popen(
        [gradcheck.program, *command.replace("SPEC", spec).split(), *device],
        cwd=gradcheck.folder,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as run:
        try:
            eventually((gradcheck.folder / "pids").exists)
            run.send_signal(ending)
            assert run.wait(60) == -ending  # The plug-in's time would run out after 130 s.
        finally:
            run.kill()
    pids = (gradcheck.folder / "pids").read_text().split()
    eventually(lambda: not any(map(is_running, pids)))


@pytest.mark.parametrize("ignored", [False, True])
@pytest.mark.parametrize("command", ["run", "explore"])
def test_a_lost_terminal_leaves_a_report(gradcheck, command, ignored):
    spec, *device = faulty(gradcheck, "hangs_reopening" if command == "explore" else "hang")
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [gradcheck.program, command, spec, *device, "--jobs=1", "--json=part.json"],
        cwd=gradcheck.folder,
        stdout=terminal,
        stderr=terminal,
        preexec_fn=lambda: signal.signal(
            signal.SIGHUP, signal.SIG_IGN if ignored else signal.SIG_DFL
        ),
    ) as run:
        eventually((gradcheck.folder / "pids").exists)
        os.close(screen)
        os.close(terminal)
        run.send_signal(signal.SIGHUP)
        if ignored:
            run.terminate()
    assert run.returncode == -(signal.SIGTERM if ignored else signal.SIGHUP)
    report = json.loads((gradcheck.folder / "part.json").read_text())
    assert report["incomplete"].startswith("interrupted")
    assert report["summary"]["pass"] == (command == "run")


def test_a_known_failure_that_names_a_plugins_file_is_told_its_name(gradcheck):
    _, *device = faulty(gradcheck, "none")
    known = [{"device": device[1], "reason": "why"}]
    spec = gradcheck.spec(tanh(inputs={"x": {"shape": [4]}}, known_failures=known))
    assert "did you mean 'faulty'?" in gradcheck("run", spec, *device).stderr


@pytest.mark.parametrize("where", range(3))
@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ("skips_tail", "left {} unwritten: 1 of 13 elements, the first at [12]"),
        ("accumulates", "accumulated into {}"),
        ("overrun", "wrote out of bounds of {}: 1 element past its end"),
        ("adds_past_the_end", "wrote out of bounds of {}: 1 element past its end"),
        ("underrun", "wrote out of bounds of {}: 1 element before its start"),
        ("fills_gaps", "wrote out of bounds of {}: 1 element in the gaps"),
        ("overruns_input", "wrote out of bounds of input x"),
        ("reads_past_the_end", "read out of bounds of an input to compute {}"),
        ("modifies_x", "modified input x: 1 of 13 elements, the first at [5]"),
    ],
)
def test_a_memory_fault_is_named(gradcheck, fault, finding, where):
    result = struck(gradcheck, *faulty(gradcheck, fault, where))
    assert result["status"] == "fail"
    assert f"the {PASSES[where]} pass {finding.format(RESULTS[where])}" in result["message"]


@pytest.mark.parametrize(
    ("fault", "where", "finding"),
    [
        ("modifies_y", 1, "modified y"),
        ("modifies_gy", 1, "modified the upstream gradient of y"),
        ("modifies_direction", 2, "modified the direction for x"),
        ("ignores_x_strides", 0, "contiguous"),
        ("ignores_gy_strides", 1, "contiguous"),
        ("ignores_result_strides", 2, "contiguous"),
    ],
)
def test_a_fault_of_one_pass_is_named(gradcheck, fault, where, finding):
    result = struck(gradcheck, *faulty(gradcheck, fault, where))
    assert statuses(result)[RESULTS[where]] == "fail"
    assert finding in result["message"]


@pytest.mark.parametrize("claim", [0, 1])
def test_other_bits_on_a_second_run_fail_only_a_device_that_promised_the_same(gradcheck, claim):
    arguments = faulty(gradcheck, "unrepeatable", 1, f"-DDETERMINISTIC={claim}")
    result = struck(gradcheck, *arguments, status=claim)
    assert result["repeatable"] is False
    assert statuses(result)["grad.x"] == ("fail" if claim else "pass")


@pytest.mark.parametrize(("fault", "reason"), [("declines", "for 13"), ("first_order", "nobody")])
def test_an_order_that_a_device_lacks_is_unsupported_with_its_reason(gradcheck, fault, reason):
    result = struck(gradcheck, *faulty(gradcheck, fault, 2), status=0)
    assert list(statuses(result).values()) == ["pass", "pass", "unsupported", "unsupported"]
    assert reason in result["tensors"][-1]["message"]


def test_a_device_that_runs_no_case_does_not_pass_on_the_strength_of_the_spec(gradcheck):
    device = compile_plugin(gradcheck, gradcheck.root / "examples/plugin/my_device.c")
    run = "run", gradcheck.spec(recorded(), refused()), "--device", device
    assert "nothing was checked on a device" in gradcheck(*run, "--json=r.json", status=2).stdout
    gradcheck("report", "r.json", status=2)
    gradcheck(*run, "--device=recorded")
    gradcheck(*run, "--device=cpu")
    gradcheck(*run, "--filter=*/refused")


def test_a_rerun_loads_a_file_with_an_op_that_only_one_device_knows(gradcheck):
    device = compile_plugin(gradcheck, gradcheck.root / "examples/plugin/my_device.c")
    spec = gradcheck.spec(tanh(), tanh("own", op="cube"), recorded(), refused())
    results = gradcheck.report(spec, "--device=cpu", "--device", device, "--dtype=fp32")["results"]
    assert len(results) == 8
    for result in results:
        words = shlex.split(result["rerun"])[2:]
        again = gradcheck.report(*words, status=None)["results"]
        assert without_timings(result) in without_timings(again)
        assert words.count(device) == 1


def test_devices_does_not_take_a_device_for_its_json_file(gradcheck):
    (gradcheck.folder / "mine.so").write_text("precious")
    assert "before --json" in gradcheck("devices", "--json", "mine.so", status=2).stderr
    assert (gradcheck.folder / "mine.so").read_text() == "precious"


def test_devices_prints_the_coverage_matrix(gradcheck):
    spec, _, device = faulty(gradcheck, "first_order")
    lines = gradcheck("devices", device, "--spec", spec).stdout.splitlines()
    assert [line.split() for line in lines[1:3]] == [
        ["fp64", "fp32", "fp16", "bf16", "ops"],
        ["-", "1", "-", "-", "tanh"],
    ]
    listing = gradcheck("devices", "--device", "cpu", "--device", device, "--json").stdout
    cpu, plugin = json.loads(listing)["devices"]
    assert {cell["order"] for row in cpu["ops"].values() for cell in row.values()} == {2}
    assert plugin["ops"]["tanh"]["bf16"]["order"] == -1
