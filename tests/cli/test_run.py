"""`gradcheck run`: what is selected, what is printed, and how it ends."""

import json
import math
import os
import pty
import re
import resource
import signal
import subprocess

import pytest
from small_cases import HOSTILE, keys_of, recorded, refused, tanh, without_timings, wrong


def test_the_required_cases_pass(gradcheck):
    report = gradcheck.report(gradcheck.root / "specs/required")
    assert len({result["case"] for result in report["results"]}) == 78
    assert len(report["results"]) == report["summary"]["pass"] == 274
    tensors = [tensor for result in report["results"] for tensor in result["tensors"]]
    assert all(tensor["compared"] == tensor["elements"] for tensor in tensors)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--dtype BFloat16", ["a cpu bf16", "refused reference None"]),
        ("--filter */b", ["b cpu fp32", "b recorded fp32"]),
        ("--device recorded", ["b recorded fp32"]),
        ("--tag x --dtype fp16,fp64", ["a cpu fp64", "a cpu fp16"]),
        ("--filter */r* --case suite/a --dtype f16", ["a cpu fp16", "refused reference None"]),
        ("--device cpu --device cpu --tag y", ["b cpu fp32", "b recorded fp32"]),
    ],
)
def test_flags_select_results(gradcheck, flags, expected):
    spec = gradcheck.spec(tanh("a", tags=["x"]), recorded("b", tags=["y"]), refused())
    found = keys_of(gradcheck.report(*flags.split(), spec))
    assert [f"{case[6:]} {device} {dtype}" for case, device, dtype in found] == expected


def test_a_value_that_selects_nothing_is_noted(gradcheck):
    flags = "--filter=*/tanh", "--filter=tnah", "--case=gone", "--tag=quick", "--tag=slow"
    notes = gradcheck("run", gradcheck.spec(tanh(tags=["quick"])), *flags).stderr
    assert re.findall("note: (.*) selects no", notes) == [
        "--filter tnah",
        "--case gone",
        "--tag slow",
    ]


def test_order_only_narrows(gradcheck):
    spec = gradcheck.spec(tanh("a", order=0), tanh("b"))
    results = gradcheck.report(spec, "--order", 1, "--dtype", "fp32")["results"]
    assert [[it["name"] for it in result["tensors"]] for result in results] == [
        ["y"],
        ["y", "grad.x"],
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--filter", "tanh"], "try '*tanh*'"),
        (["--tag", "quik"], "did you mean 'quick'"),
        (["--device", "recorded"], "no selected case has recorded values"),
        (["--filter", "x", "--shard", "1/2"], "no case id matches"),
        (["--dtype", "int32"], "expected fp64"),
        (["--dtpe", "fp32"], "did you mean '--dtype'"),
        (["--seed", "-1"], "--seed"),
        (["--shard", "0/2"], "from 1 to N"),
        (["--jobs", "0"], "--jobs"),
        (["--timeout", "nan"], "--timeout"),
        (["--baseline", ""], "empty"),
        (["--json", "missing/report.json"], "cannot write missing/report.json"),
        (["--html", "."], "Is a directory"),
        (["--json", "suite.json"], "an input"),
        (["--json", "out", "--html", "./out"], "both name"),
        (["--json", "-", "--junit", "-"], "both name standard output"),
    ],
)
def test_a_run_that_cannot_be_made_says_why_and_runs_nothing(gradcheck, flags, cause):
    done = gradcheck("run", gradcheck.spec(tanh(tags=["quick"])), *flags, status=2)
    assert cause in done.stderr
    assert done.stdout == ""
    assert os.listdir(gradcheck.folder) == ["suite.json"]


def test_one_bad_spec_stops_all(gradcheck):
    good, bad = gradcheck.spec(tanh()), gradcheck.spec(tanh(op="tanhh"), name="bad")
    assert gradcheck("run", good, bad, status=2).stdout == ""


def test_failures_come_last_with_their_worst_element(gradcheck):
    printed = gradcheck("run", gradcheck.spec(wrong(), tanh()), status=1).stdout
    failure = printed[printed.index("FAIL suite/wrong on recorded in fp32") :]
    assert "y: 1 of 3 elements" in failure
    assert "worst at [2]: got 1.5, want 1, budget" in failure
    assert "tanh" not in failure
    assert "\x1b" not in printed


@pytest.mark.parametrize("name", ["a*", "a?", "a[1]", "-a", "é ü", "a\x1bc", "a\nb", HOSTILE])
def test_the_rerun_command_gives_exactly_that_result(gradcheck, name):
    spec = gradcheck.spec(tanh(name), tanh("ab"), tanh("a1"), tanh("a.b"), name="-it's a suite")
    flags = "--seed", 7, "--order", 1, "--policy", "eager", "--oracle", "fd"
    original = gradcheck.report(f"./{spec}", *flags)["results"][1]
    again = subprocess.run(
        original["rerun"] + " --json -",
        shell=True,
        cwd=gradcheck.folder,
        env={**os.environ, "PATH": f"{gradcheck.program.parent}:{os.environ['PATH']}"},
        capture_output=True,
        check=True,
    )
    assert without_timings(json.loads(again.stdout)["results"]) == [without_timings(original)]
    assert os.listdir(gradcheck.folder) == [spec]


def test_known_failures_decide_the_exit_status(gradcheck):
    known = [{"device": "recorded", "reason": "ticket 12"}]
    assert "ticket 12" in gradcheck("run", gradcheck.spec(wrong(known_failures=known))).stdout
    assert (
        "XPASS" in gradcheck("run", gradcheck.spec(recorded(known_failures=known)), status=1).stdout
    )


def test_a_known_failure_that_can_match_no_result_is_noted(gradcheck):
    def known(**keys):
        return {"known_failures": [{"reason": "why", **keys}]}

    spec = gradcheck.spec(
        tanh("a", **known(device="cpi")),
        tanh("b", **known(device="cpi")),
        tanh("c", **known(device="recorded")),
        tanh("d", dtypes=["fp32"], **known(dtype="bf16")),
        wrong("e", **known(device="recorded")),
    )
    assert re.findall("note: a known failure of (.*)", gradcheck("run", spec).stderr) == [
        "suite/a and 1 more case names the device 'cpi', which is not in this run (cpu); "
        "did you mean 'cpu'?",
        "suite/c names the device 'recorded', which is not in this run (cpu)",
        "suite/d names the dtype bf16, which is not among the case's",
    ]
    assert gradcheck("run", spec, "--filter=*/e").stderr == ""


def test_strict_excuses_only_the_output_under_fd(gradcheck):
    spec = gradcheck.spec(tanh(dtypes=["fp64"]))
    assert "Not verified" in gradcheck("run", spec, "--oracle", "fd", "--strict").stdout
    assert (
        "nothing was checked"
        in gradcheck("run", spec, "--oracle", "fd", "--order", 0, status=2).stdout
    )


@pytest.mark.parametrize("flags", [[], ["--fail-fast"]])
def test_the_report_does_not_depend_on_jobs(gradcheck, flags):
    large = tanh("large", inputs={"x": {"shape": [70000]}})
    spec = gradcheck.spec(large, wrong("first"), wrong("second"), tanh("last"))
    one, many = (gradcheck.report(spec, *flags, "--jobs", jobs, status=1) for jobs in (1, 7))
    assert without_timings(one) == without_timings(many)
    assert one["complete"] == (not flags)
    assert keys_of(one)[-1][0] == ("suite/first" if flags else "suite/last")


def limited(kind, limit):
    return lambda: resource.setrlimit(kind, (limit, limit))


def test_a_case_too_large_for_memory_is_refused_with_its_estimate(gradcheck):
    spec = gradcheck.spec(tanh("huge", inputs={"x": {"shape": [20000, 20000]}}))
    done = gradcheck("run", spec, status=2, preexec_fn=limited(resource.RLIMIT_DATA, 1 << 30))
    assert "'suite/huge'" in done.stderr
    assert "GiB of memory, and 1 GiB is available" in done.stderr


def test_a_report_that_does_not_fit_leaves_the_old_one(gradcheck):
    report = gradcheck.folder / "report.json"
    report.write_text("old")
    small_disk = limited(resource.RLIMIT_FSIZE, 1000)
    done = gradcheck(
        "run", gradcheck.spec(tanh()), "--json", report, status=2, preexec_fn=small_disk
    )
    assert "cannot write" in done.stderr
    assert report.read_text() == "old"
    assert sorted(os.listdir(gradcheck.folder)) == ["report.json", "suite.json"]


@pytest.mark.parametrize("full", ["json", "html", "junit", "markdown"])
def test_a_full_disk_costs_no_other_report(gradcheck, full):
    other = "--json" if full != "json" else "--html"
    done = gradcheck("run", gradcheck.spec(wrong()), f"--{full}=/dev/full", other, "kept", status=2)
    assert "cannot write /dev/full: No space left" in done.stderr
    assert "FAIL suite/wrong" in done.stdout
    assert "suite/wrong" in (gradcheck.folder / "kept").read_text()


@pytest.mark.parametrize("stem", ["é 日本", os.fsdecode(b"caf\xe9")], ids=["utf-8", "latin-1"])
def test_a_spec_of_any_file_name_meets_its_own_baseline(gradcheck, stem):
    spec = gradcheck.spec(tanh(), name=stem)
    gradcheck("run", spec, "--json", f"{stem} old.json")
    assert (
        "(4 results in both): no change"
        in gradcheck("run", ".", "--baseline", f"{stem} old.json").stdout
    )


def test_a_report_is_written_through_a_link(gradcheck):
    (gradcheck.folder / "link.json").symlink_to("real.json")
    gradcheck("run", gradcheck.spec(tanh()), "--json", "link.json")
    assert json.loads((gradcheck.folder / "real.json").read_text())["complete"]


def test_a_closed_pipe_costs_neither_the_report_nor_the_status(gradcheck):
    reader, writer = os.pipe()
    os.close(reader)
    gradcheck("run", gradcheck.spec(wrong()), "--json", "out.json", stdout=writer, status=1)
    os.close(writer)
    assert json.loads((gradcheck.folder / "out.json").read_text())["summary"]["fail"] == 1


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_a_report_that_no_gate_accepts(gradcheck, interruption):
    slow = [tanh(f"slow{i}", inputs={"x": {"shape": [200000]}}) for i in range(2000)]
    spec = gradcheck.spec(tanh(), *slow)
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [gradcheck.program, "run", spec, "--jobs", "1", "--json", "part.json"],
        cwd=gradcheck.folder,
        env={**os.environ, "TERM": "xterm"},
        stdout=subprocess.DEVNULL,
        stderr=terminal,
    ) as process:
        os.close(terminal)
        progress = b""
        while b"checked" not in progress or b"checked 0 " in progress:
            progress = os.read(screen, 1000)
        process.send_signal(interruption)
        process.send_signal(interruption)  # As `timeout` does.
    os.close(screen)
    assert process.returncode == -interruption

    report = json.loads((gradcheck.folder / "part.json").read_text())
    assert not report["complete"]
    assert 0 < len(report["results"]) == report["summary"]["pass"]
    gradcheck("run", spec, "--filter", "*/tanh", "--json", "whole.json")
    for command in (
        ["compare", "part.json", "whole.json"],
        ["compare", "whole.json", "part.json"],
        ["run", spec, "--baseline", "part.json"],
    ):
        assert "incomplete" in gradcheck(*command, status=2).stderr
    assert 'type="incomplete"' in gradcheck("report", "part.json", "--junit", "-", status=2).stdout


def test_the_nearest_fp64_values_to_a_kink_get_a_verdict(gradcheck):
    near = [math.nextafter(kink, side) for kink in (-3, 3) for side in (-9, 9)]
    case = {"name": "near", "op": "hardswish", "inputs": {"x": {"values": near}}}
    assert gradcheck.report(gradcheck.spec(case), "--dtype=fp64")["summary"]["pass"] == 1
