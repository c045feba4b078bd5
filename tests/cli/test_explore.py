"""`gradcheck explore` and `run --shrink`, on kernels of the zoo."""

import json
import os

import pytest


@pytest.fixture
def on_zoo(gradcheck):
    """Runs a command with one of the zoo's kernels as the device, and returns its results."""

    def run(kernel, *arguments, status=1):
        plugin = gradcheck.program.parent / "tests/faults/zoo.so"
        environment = {**os.environ, "GRADCHECK_ZOO": kernel}
        done = gradcheck(*arguments, "--device", plugin, "--json=-", status=status, env=environment)
        return json.loads(done.stdout)["results"]

    return run


def failures(results):
    return [result for result in results if result["status"] in ("fail", "crash")]


def findings(result):
    return {
        finding["kind"]: finding["text"]
        for tensor in result["tensors"]
        for finding in tensor.get("diagnosis", [])
    }


def saved_cases(folder):
    return [json.loads(path.read_text())["cases"][0] for path in sorted(folder.iterdir())]


@pytest.mark.parametrize(
    ("kernel", "count", "evidence"),
    [
        ("layer_norm.last_rows_skipped", 10, "is no multiple of"),
        ("layer_norm.weight_strides_ignored", 3, "only when weight"),
        ("relu.aligned_loads", 20, "only when x"),
        ("avg_pool2d.padding_always_counted", 10, "passes with its default"),
        ("linear.bias_gradient_only_with_weight", 120, "alone, and passes with all"),
        ("linear.returns_early_if_empty", 30, "has size 0"),
        ("softplus.unguarded_exp", 30, "passes on ordinary values"),
    ],
)
def test_a_fault_is_found_once_explained_and_saved(on_zoo, kernel, count, evidence):
    op = kernel.split(".")[0]
    results = on_zoo(kernel, "explore", op, "--count", count, "--dtype=fp32", "--out=o")
    [failure] = failures(results)
    assert evidence in " ".join(findings(failure).values())
    [again] = on_zoo(kernel, "run", "o")
    assert (again["case"], again["status"]) == (failure["case"], "fail")
    on_zoo(f"{op}.plain", "run", "o", status=0)


def test_a_stale_cache_is_saved_with_the_call_before(on_zoo):
    kernel = "conv2d.plan_cached_by_shapes"
    found = failures(
        on_zoo(kernel, "explore", "conv2d", "--count=200", "--dtype=fp32", "--fail-fast", "--out=o")
    )
    assert "stale_state" in findings(found[0])
    files = [word for word in found[0]["rerun"].split() if word.endswith(".json")]
    assert [it["status"] for it in on_zoo(kernel, "run", *files, "--jobs=1")] == ["pass", "fail"]
    on_zoo(kernel, "run", files[1], status=0)


def test_the_seed_alone_picks_the_cases(gradcheck, tmp_path):
    def cases(*flags):
        done = gradcheck("explore", "sum", "tanh", "--count=12", "--json=-", *flags)
        return [(it["spec"], it["tensors"]) for it in json.loads(done.stdout)["results"]]

    assert cases("--jobs=1") == cases("--jobs=2") != cases("--seed=1")
    assert not list(tmp_path.iterdir())


def test_a_saved_case_keeps_the_policy_that_failed_it(on_zoo, gradcheck, tmp_path):
    (tmp_path / "exact.json").write_text('{"kind": "policy", "rules": [{"atol": 0, "rtol": 0}]}')
    gradcheck("explore", "tanh", "--count=3", "--dtype=fp32", "--policy=exact.json", status=1)
    gradcheck("run", "gradcheck-failures", status=1)


def test_a_graph_is_explored_from_an_example(gradcheck):
    graph = [{"op": "linear", "inputs": {"x": "x", "w": "w"}, "as": "h"}]
    graph.append({"op": "tanh", "inputs": {"x": "h"}})
    inputs = {"x": {"shape": [3, 5]}, "w": {"shape": [4, 5]}}
    spec = gradcheck.spec({"name": "layer", "inputs": inputs, "graph": graph})
    assert "Explored 20 cases" in gradcheck("explore", spec, "--count=20").stdout


def test_run_shrinks_on_request(on_zoo, gradcheck, tmp_path):
    kernel = "softmax.tail_padded_with_zeros"
    case = {"name": "a/b c", "op": "softmax", "inputs": {"x": {"shape": [6, 5, 77]}}}
    spec = gradcheck.spec(case)
    [result] = on_zoo(kernel, "run", spec, "--dtype=fp32", "--seed=7", "--shrink", "--out=o")
    assert result["case"] == "suite/a/b c"
    assert "axis 2 of x is no multiple of" in findings(result)["only_off_tile"]
    [small] = saved_cases(tmp_path / "o")
    assert small["inputs"]["x"]["shape"] == [1, 1, 1]
    on_zoo(kernel, "run", "o")


def test_an_op_that_the_device_lacks_gives_no_verdict(on_zoo):
    [result] = on_zoo("tanh.plain", "explore", "softmax", status=2)
    assert result["status"] == "unsupported"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("explore sofmax", "did you mean 'softmax'"),
        ("explore tanh --count 0", "--count"),
        ("explore tanh --time nan", "--time"),
        ("explore tanh --device recorded", "no kernels"),
        ("explore tanh --out suite.json/o", "not a folder"),
        ("run suite.json --out o", "--shrink"),
    ],
)
def test_bad_usage_names_its_cause(gradcheck, arguments, cause):
    gradcheck.spec({"name": "a", "op": "tanh", "inputs": {"x": {"shape": [2]}}})
    assert cause in gradcheck(*arguments.split(), status=2).stderr
