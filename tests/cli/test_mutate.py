"""`gradcheck mutate`."""

import json


def case(op, shape, **keys):
    return {"name": op, "op": op, "inputs": {"x": {"shape": shape}}, **keys}


def audit(gradcheck, *arguments, status):
    return json.loads(gradcheck("mutate", *arguments, "--json=-", status=status).stdout)["faults"]


def missed(faults):
    return {fault["kind"] for fault in faults if fault["caught_by"] is None}


def test_the_suggested_cases_close_the_gaps(gradcheck):
    spec = gradcheck.spec(case("softmax", [3, 4]))
    faults = audit(gradcheck, spec, "--out=more", status=1)
    assert missed(faults) >= {"tail_skipped", "storage_accumulator", "exp_overflow", "masked_tile"}
    assert not missed(faults) & {"constant_factor", "input_strides", "unwritten", "race"}
    assert len(audit(gradcheck, spec, "more", status=0)) == len(faults)
    gradcheck("run", "more")


def test_a_suggested_case_keeps_an_attribute_that_its_layout_needs(gradcheck):
    spec = gradcheck.spec(case("logsumexp", [3, 4], attrs={"axis": [1]}))
    assert "dense_layout" in missed(audit(gradcheck, spec, "--order=1", "--dtype=bf16", status=1))


def test_a_fault_that_cannot_exist_is_no_gap(gradcheck):
    spec = gradcheck.spec(case("reverse", [3, 4], attrs={"axis": [0]}))
    kinds = {fault["kind"] for fault in audit(gradcheck, spec, status=1)}
    assert "upstream_ignored" in kinds
    assert not kinds & {"storage_accumulator", "truncation", "exp_overflow", "subset", "ties"}


def test_a_blunt_check_is_a_gap(gradcheck):
    def gaps(**keys):
        spec = gradcheck.spec(case("tanh", [3, 4], **keys))
        return missed(audit(gradcheck, spec, "--dtype=fp32", status=1))

    usual = gaps()
    assert gaps(grad_outputs={"y": {"constant": 1}}) - usual == {"upstream_ignored"}
    assert gaps(tolerance={"atol": 0, "rtol": 0.05}) - usual == {"constant_factor"}
    assert "missing_term" in gaps(order=1) - usual


def test_a_blunt_policy_leaves_gaps(gradcheck):
    loose = gradcheck.folder / "loose.json"
    loose.write_text('{"kind": "policy", "rules": [{"atol": 1000}]}')
    arguments = ["@shipped/ops/tanh.json", "--dtype=fp32"]
    faults = audit(gradcheck, *arguments, "--policy", loose, status=1)
    assert "constant_factor" in missed(faults)
    assert len(faults) == len(audit(gradcheck, *arguments, status=0))


def test_the_suggested_cases_close_the_gaps_of_an_unnamed_graph(gradcheck):
    inputs = {"x": {"shape": [3, 4]}, "axes": {"dtype": "int32", "values": [1]}}
    graph = [
        {"op": "tanh", "inputs": {"x": "x"}, "as": "h"},
        {"op": "reverse", "inputs": {"x": "h", "axis": "axes"}, "as": "y"},
    ]
    spec = gradcheck.spec({"name": "flipped", "inputs": inputs, "graph": graph})
    faults = audit(gradcheck, spec, "--out=more", status=1)
    assert "tail_skipped" in missed(faults)
    assert {fault["op"] for fault in audit(gradcheck, spec, "more", status=0)} == {"tanh+reverse"}


def test_a_case_that_fails_a_right_kernel_catches_nothing(gradcheck):
    spec = gradcheck.spec(case("tanh", [3, 4], tolerance={"atol": 0, "rtol": 0}))
    faults = audit(gradcheck, spec, "--dtype=fp32", "--order=0", status=1)
    assert faults
    assert all(fault["caught_by"] is None for fault in faults)


def test_shipped_specs_of_each_family_have_no_gap(gradcheck):
    ops = ["elu", "add", "reverse", "embedding", "mean", "softmax", "rms_norm", "linear"]
    assert "PASSED" in gradcheck("mutate", *(f"@shipped/ops/{op}.json" for op in ops)).stdout
