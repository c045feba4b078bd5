"""The catalogue against numbers from elsewhere, and against the shipped specs."""

import re


def statuses(gradcheck, path, status=0):
    """By device."""
    found = {}
    for result in gradcheck.report(gradcheck.root / "tests/data" / path, status=status)["results"]:
        found.setdefault(result["device"], []).append(result["status"])
    return found


def ops(gradcheck):
    return set(re.findall(r"^### (.*)", gradcheck("ops", "--markdown").stdout, re.MULTILINE))


def test_pytorchs_numbers_pass_for_every_op(gradcheck):
    results = gradcheck.report(gradcheck.root / "tests/data/known-answers", "--strict")["results"]
    assert {result["op"] for result in results if result["device"] == "recorded"} == ops(gradcheck)


def test_wrong_results_from_the_field_fail(gradcheck):
    expected = {"cpu": ["pass"] * 6, "recorded": ["fail"] * 6}
    assert statuses(gradcheck, "field/wrong.json", status=1) == expected


def test_their_right_values_pass(gradcheck):
    assert statuses(gradcheck, "field/right.json") == {
        "cpu": ["pass"] * 6,
        "recorded": ["pass"] * 6,
    }


def test_every_op_has_a_shipped_spec_that_passes(gradcheck):
    results = gradcheck.report("@shipped/ops")["results"]
    checked = {
        result["op"] for result in results if result["status"] == "pass" and result["tensors"]
    }
    assert checked == ops(gradcheck)
