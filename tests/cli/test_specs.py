"""Spec files as users write them, well and badly, and the schemas that describe them."""

import json
import os
import re
import subprocess
import sys

import jsonschema
import pytest

TANH = {"name": "a", "op": "tanh", "inputs": {"x": {"shape": [2, 3]}}}
CONV = {
    "name": "a",
    "op": "conv2d",
    "inputs": {"x": {"shape": [1, 2, 4, 4]}, "w": {"shape": [3, 2, 2, 2]}},
}
NODE = {"op": "tanh", "inputs": {"x": "x"}}


def x(**tensor):
    return {**TANH, "inputs": {"x": tensor}}


def fp32(**keys):
    return {**TANH, "dtypes": ["fp32"], **keys}


def validator(gradcheck, kind):
    schema = json.loads((gradcheck.root / "specs" / f"{kind}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def verdicts(gradcheck, *arguments):
    return [(r["case"], r["dtype"], r["tensors"]) for r in gradcheck.report(*arguments)["results"]]


# The schema rejects these too.
MALFORMED = [
    ({**TANH, "atrs": {}}, "case 'a': unknown key 'atrs'; did you mean 'attrs'?"),
    ({**TANH, "name": ""}, "cases[0]: a case needs a 'name'"),
    ({**TANH, "dtypes": ["fp61"]}, "dtypes[0]: unknown floating dtype 'fp61'"),
    ({**TANH, "dtypes": []}, "one or more dtypes"),
    ({**TANH, "order": 4}, "order: expected an integer from 0 to 3, got 4"),
    ({**TANH, "seed": -1}, "seed: expected an integer that is not negative"),
    ({**TANH, "tags": "fast"}, "tags: expected a list, got the text 'fast'"),
    ({**TANH, "expect_error": "shap"}, "did you mean 'shape'?"),
    ({**TANH, "tolerance": "eagre"}, "did you mean 'eager'?"),
    (
        {**TANH, "tolerance": {"atol": -1}},
        "tolerance.atol: expected a number that is not negative",
    ),
    (
        {**TANH, "known_failures": [{"device": "cpu"}]},
        "[0]: the key 'reason' is missing",
    ),
    (
        {**TANH, "sweep": {"seed": []}},
        "sweep.seed: expected a list of one or more values",
    ),
    ({**TANH, "graph": []}, "graph: a graph has from 1"),
    ({**TANH, "inputs": {"x": [2, 3]}}, "inputs.x: expected a tensor"),
    (x(shap=[2]), "inputs.x: unknown key 'shap'; did you mean 'shape'?"),
    (x(shape=[2, -1]), "inputs.x.shape[1]: expected a size that is not negative"),
    (x(shape=[2.5]), "inputs.x.shape[0]: expected an integer, got 2.5"),
    (x(shape=[2], uniform=[0, 1], constant=1), "has 'uniform' and 'constant'"),
    (x(shape=[2], normal=[0]), "expected [mean, deviation]"),
    (
        x(shape=[2], dtype="fp8"),
        "unknown dtype 'fp8' (there are fp64, fp32, fp16, bf16, e4m3, e5m2,",
    ),
    ({**TANH, "dtypes": ["e4m3"]}, "nothing is computed in e4m3; give it to tensors"),
    ({**TANH, "tolerance": {"accumulator": "e5m2"}}, "nothing is computed in e5m2"),
    ({**TANH, "tolerance": {"dtypes": ["e5m2"], "tier": "eager"}}, "give it to tensors"),
    ({**TANH, "tolerance": {"fp8_overflow": "wrap"}}, "there are either, nan, saturate"),
    ({**TANH, "output_dtypes": {"y": "int32"}}, "output_dtypes.y: unknown floating dtype"),
    (x(shape=[2], memory="stridded"), "did you mean 'strided'?"),
    (x(values=[1, None]), "inputs.x.values[1]: expected a number"),
]
MEANINGLESS = [
    ({**TANH, "op": "tnah"}, "op: unknown op 'tnah'; did you mean 'tanh'?"),
    ({**TANH, "op": None}, "needs an 'op' or a 'graph'"),
    ({**TANH, "extends": "a"}, "no earlier case is named 'a'"),
    ({**TANH, "wrt": ["z"]}, "wrt"),
    ({**TANH, "tolerance": {"ops": ["tnah"], "tier": "strict"}}, "did you mean 'tanh'?"),
    ({**TANH, "sweep": {"seed": [1, 1.0]}}, "the id 'suite/a[seed=1]' is repeated"),
    ({**TANH, "sweep": {"atrs.axis": [1]}}, "did you mean 'attrs'?"),
    ({**TANH, "sweep": {"inputs.x.shape[2]": [1]}}, "leads nowhere"),
    ({**TANH, "grad_outputs": {"z": {}}}, "no differentiable output 'z'"),
    (
        {**TANH, "directions": {"x": {"shape": [3, 2]}}},
        "expected shape [2, 3], got [3, 2]",
    ),
    ({**TANH, "recorded": {"y": {"constant": 0}}}, "exactly one dtype"),
    (
        {**TANH, "op": None, "graph": [{**NODE, "op": "sofmax"}]},
        "graph[0].op: unknown op",
    ),
    ({**TANH, "op": None, "graph": [{**NODE, "inputs": {"x": "h"}}]}, "'h'"),
    ({**TANH, "op": None, "graph": [{**NODE, "inputs": {"x": True}}]}, "or a number"),
    ({**TANH, "outputs": ["y"]}, "outputs names nodes, so it needs a graph"),
    ({**TANH, "op": None, "graph": [NODE], "outputs": []}, "one or more nodes"),
    ({**TANH, "op": None, "graph": [NODE], "outputs": ["x"]}, "not one of the nodes"),
    ({**TANH, "op": None, "graph": [{**NODE, "as": "h"}], "outputs": ["h", "h"]}, "'h' twice"),
    ({**TANH, "op": None, "graph": [{**NODE, "as": "a.b"}], "outputs": ["a.b"]}, "has no '.'"),
    (
        {**CONV, "attrs": {"strides": 2}},
        "attrs.strides: conv2d has no attribute 'strides'; did",
    ),
    ({**CONV, "attrs": {"stride": 0}}, "case 'a': attrs.stride: "),
    (
        {**CONV, "attrs": {"strides": 2}, "expect_error": "value"},
        "did you mean 'stride'?",
    ),
    ({**CONV, "sweep": {"attrs.groups": [1, 4]}}, "case 'a[attrs.groups=4]'"),
    (fp32(recorded={"grad_x": {"constant": 0}}), "did you mean 'grad.x'?"),
    (fp32(recorded={"grad2.x": {"constant": 0}}, order=1), "up to order 1"),
    (
        fp32(recorded={"y": {"shape": [2, 3]}}),
        "needs 'values', a 'file' or a 'constant'",
    ),
    (
        fp32(recorded={"y": {"values": [[1, 2], [3, 4], [5, 6]]}}),
        "the data has shape [3, 2]",
    ),
    (x(), "needs a 'shape'"),
    (x(shape=[2], uniform=[1, 0]), "is empty"),
    (x(shape=[2, 2], memory=[0, 0]), "each of the tensor's 2 axes once"),
    (x(values=[[1, 2], [3]]), "values[1]: expected a list of 2"),
    (x(values=[1, 2], memory="broadcast"), "the same values"),
    (x(values=[1.5], dtype="int32"), "1.5 is not a value that int32 takes"),
    (x(file="absent.npy"), "cannot read 'absent.npy': No such file"),
    (x(file="suite.json"), "not a .npy file"),
]
OVER_A_LIMIT = [
    (x(shape=[1] * 9), "8"),
    (x(shape=[2**31, 2**31, 4]), "limit of 8589934592 elements"),
    (x(shape=[0, 1e30]), "limit of 8589934592 elements"),
    ({**x(shape=[1]), "op": "expand", "attrs": {"shape": [10**6] * 2}}, "limit of"),
    ({**TANH, "sweep": {f"attrs.a{i}": [1, 2] for i in range(70)}}, "limit of 100000"),
    ({**TANH, "attrs": {f"a{i}": 1 for i in range(5000)}}, "limit of 4096 keys"),
    (
        {**TANH, "tags": ["t"] * 10**5, "sweep": {"seed": list(range(10**4))}},
        "limit of 16777216",
    ),
]


@pytest.mark.parametrize(("case", "message"), MALFORMED + MEANINGLESS + OVER_A_LIMIT)
def test_a_bad_case_is_refused_with_its_place_and_cause(gradcheck, case, message):
    done = gradcheck("run", gradcheck.spec(case), status=2)
    assert "suite.json: " in done.stderr
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "line 1, column 1: invalid JSON"),
        (
            b'{"cases": [\r\n{"name": "a"},\r\n]}',
            "line 3, column 1: .*remove the comma",
        ),
        (b'{"cases": [\n{"seed": NaN}]}', 'line 2, .*write "nan"'),
        (b'{"cases": [],\n "cases": []}', "line 2, .*the key 'cases' is repeated"),
        (b'{"description": "caf\xe9", "cases": []}', "line 1, .*UTF-8"),
        ('{"cases": []}'.encode("utf-16"), "UTF-16"),
        (b"[]", "expected an object with the key 'cases'"),
        (b'{"version": 2, "cases": []}', "reads version 1, not 2"),
        (b'{"kind": "report"}', "a report, not a spec"),
        pytest.param(b"[" * 10**6, "limit of 32 levels", id="deep"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(gradcheck, text, message):
    (gradcheck.folder / "bad.json").write_bytes(text)
    assert re.search(f"bad.json: .*{message}", gradcheck("list", "bad.json", status=2).stderr)


def test_a_huge_file_is_refused(gradcheck):
    with open(gradcheck.folder / "huge.json", "wb") as file:
        file.truncate(2**33)
    assert "limit of 64 MiB" in gradcheck("list", "huge.json", status=2).stderr


def test_all_errors_come_at_once_and_each_once(gradcheck):
    first = gradcheck.spec(
        {
            **CONV,
            "attrs": {"strides": 1, "pading": 1},
            "order": 7,
            "sweep": {"seed": [1, 2]},
        },
        {
            **CONV,
            "name": "b",
            "attrs": {"stride": 0},
            "tgs": [],
            "sweep": {"seed": [1, 2]},
        },
        {"name": "c", "extends": "a"},
        {**TANH, "name": "c"},
    )
    second = gradcheck.spec({**TANH, "op": "tan"}, name="second")
    errors = gradcheck("run", first, second, status=2).stderr
    for word in [
        "'strides'",
        "'pading'",
        "order:",
        "attrs.stride:",
        "'tgs'",
        "repeated",
        "'tan'",
    ]:
        assert errors.count(word) == 1, errors
    assert len(errors.splitlines()) == 7


def test_a_file_as_people_save_it_gives_the_clean_result(gradcheck):
    case = {**CONV, "attrs": {"padding": "SAME"}, "dtypes": ["bf16"], "order": 1}
    name = gradcheck.spec({**case, "sweep": {"attrs.stride": [2]}}, version=1)
    clean = verdicts(gradcheck, name)
    text = re.sub(r"(?<=[ \[])(\d)", r"\1.0", (gradcheck.folder / name).read_text())
    text = text.replace("SAME", "Same").replace("bf16", "BFloat16").replace(", ", ", // é\r\n")
    (gradcheck.folder / name).write_text(f"/* saved */{text}\r\n", encoding="utf-8-sig")
    assert verdicts(gradcheck, name) == clean


def test_a_folder_yields_its_specs_once_whatever_else_lies_there(gradcheck):
    folder = gradcheck.folder / "mes spécs"
    (folder / "sub").mkdir(parents=True)
    gradcheck.spec(TANH, name="mes spécs/z é")
    name = gradcheck.spec(TANH, name="mes spécs/sub/b")
    gradcheck("run", name, "--json", folder / "report.json")
    gradcheck("mutate", name, "--order=0", "--json", folder / "faults.json", status=1)
    gradcheck("devices", "cpu", "--spec", name, "--json", folder / "devices.json")
    (folder / "policy.json").write_text('{"rules": [{"tier": "eager"}], "kind": "policy"}')
    for other in ["x.schema.json", "._b.json", "notes.txt"]:
        (folder / other).write_text("?")
    os.mkfifo(folder / "pipe.json")
    (folder / "sub" / "up").symlink_to("..")
    (folder / "loop").symlink_to("loop")
    assert gradcheck("list", folder, name).stdout == "b/a\nz é/a\n"


def test_paths_without_specs_are_refused(gradcheck):
    (gradcheck.folder / "empty").mkdir()
    errors = gradcheck("list", "empty", "absent.json", status=2).stderr
    assert "empty: the folder holds no spec" in errors
    assert "absent.json: cannot read it: No such file" in errors


def test_two_cases_of_one_id_are_refused(gradcheck):
    (gradcheck.folder / "sub").mkdir()
    errors = gradcheck(
        "list", gradcheck.spec(TANH), gradcheck.spec(TANH, name="sub/suite"), status=2
    )
    assert "sub/suite.json: the id 'suite/a' is repeated: suite.json" in errors.stderr


def test_the_shipped_specs_are_found_from_any_folder(gradcheck):
    ids = gradcheck("list", "@shipped/required").stdout.splitlines()
    assert len(ids) == 78
    assert 'depthwise_conv2d/named_padding[attrs.dilation=2,attrs.padding="SAME"]' in ids
    for policy in (gradcheck.root / "specs" / "policies").iterdir():
        gradcheck("run", gradcheck.spec(CONV), "--policy", f"@shipped/policies/{policy.name}")


def test_the_schemas_accept_what_the_parser_does(gradcheck):
    validators = {kind: validator(gradcheck, kind) for kind in ["spec", "policy"]}
    files = [
        *gradcheck.root.glob("specs/*/*.json"),
        *gradcheck.root.glob("tests/data/v1/*.json"),
    ]
    assert len(files) > 20
    for file in files:
        document = json.loads(file.read_text())
        if document.get("kind") != "report":
            validators[document.get("kind", "spec")].validate(document)


def test_the_schema_rejects_malformed_cases(gradcheck):
    spec = validator(gradcheck, "spec")
    assert [case for case, _ in MALFORMED if spec.is_valid({"cases": [case]})] == []


def test_the_schemas_have_the_parsers_keys_and_words(gradcheck):
    def named_in_error(*cases, **top_level):
        error = gradcheck("list", gradcheck.spec(*cases, **top_level), status=2).stderr
        return set(re.search(r"(?:here|there) are ([^)\n]+)", error)[1].split(", "))

    def words(schema):
        found = set(schema.get("enum", []))
        return found.union(*map(words, schema.get("anyOf", [])))

    schema = validator(gradcheck, "spec").schema
    parts = schema["$defs"]
    case, tensor, rule = (parts[name]["properties"] for name in ["case", "tensor", "rule"])
    odd = {"?": 1}
    assert named_in_error(TANH, **odd) == set(schema["properties"])
    for keys, expected in [
        (odd, case),
        (x(**odd), tensor),
        ({"graph": [{**NODE, **odd}]}, parts["node"]["properties"]),
        ({"known_failures": [odd]}, case["known_failures"]["items"]["properties"]),
        ({"tolerance": [odd]}, rule),
        ({"tolerance": odd}, parts["policy"]["properties"]),
        ({"tolerance": "?"}, words(parts["policy_name"])),
        ({"tolerance": {"tier": "?"}}, words(rule["tier"])),
        ({"tolerance": {"fp8_overflow": "?"}}, words(rule["fp8_overflow"])),
        ({"output_dtypes": {"y": "?"}}, words(parts["floating"]) | words(parts["stored"])),
        ({"dtypes": ["?"]}, words(parts["floating"])),
        ({"expect_error": "?"}, words(case["expect_error"])),
        (x(shape=[], memory="?"), words(tensor["memory"])),
    ]:
        assert named_in_error({**TANH, **keys}) == set(expected)
    assert validator(gradcheck, "policy").schema["$defs"].items() <= parts.items()


def test_the_manuals_examples_run(gradcheck):
    manual = (gradcheck.root / "docs" / "specs.md").read_text()
    examples = [json.loads(text) for text in re.findall(r"```json\n(.*?)```", manual, re.DOTALL)]
    assert len(examples) >= 4
    for example in examples:
        (gradcheck.folder / "example.json").write_text(json.dumps(example))
        if "kind" in example:
            gradcheck("run", gradcheck.spec(CONV), "--policy", "example.json")
        else:
            gradcheck("run", "example.json" if "cases" in example else gradcheck.spec(example))


def test_a_locale_with_a_decimal_comma_changes_nothing(gradcheck):
    build = ["localedef", "-i", "de_DE", "-f", "UTF-8", gradcheck.folder / "de_DE.UTF-8"]
    if not os.path.exists("/usr/share/i18n/locales/de_DE"):
        pytest.skip("needs the package 'locales'")
    subprocess.run(build, check=True)
    german = {**os.environ, "LOCPATH": str(gradcheck.folder), "LC_ALL": "de_DE.UTF-8"}
    assert subprocess.check_output(["locale", "decimal_point"], env=german) == b",\n"
    name = gradcheck.spec({**x(shape=[9]), "sweep": {"inputs.x.uniform": [[0.5, 1.5]]}})
    results = json.loads(gradcheck("run", name, "--json", "-", env=german).stdout)["results"]
    assert [(r["case"], r["dtype"], r["tensors"]) for r in results] == verdicts(gradcheck, name)

    # The program ignores the locale, but a program that loads the library may not.
    half = {**x(values=[0.5]), "op": "neg", "recorded": {"y": {"values": [-0.25]}}}
    script = f"""
import locale, gradcheck.testing
locale.setlocale(locale.LC_ALL, "")
gradcheck.testing.spec_tests({gradcheck.spec(fp32(**half))!r})(0)"""
    german["PYTHONPATH"] = str(gradcheck.program.parent / "python")
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=gradcheck.folder,
        env=german,
        capture_output=True,
        text=True,
        check=False,
    )
    assert "got -0.25, want -0.5" in done.stderr


@pytest.mark.parametrize("command", ["run", "explore", "mutate"])
def test_a_misspelt_op_in_a_policy_is_refused(gradcheck, command):
    (gradcheck.folder / "p.json").write_text(
        '{"rules": [{"ops": ["LayerNorm"], "tier": "strict"}]}'
    )
    errors = gradcheck(command, gradcheck.spec(TANH), "--policy", "p.json", status=2).stderr
    assert re.search("p.json: .*'LayerNorm'.*did you mean 'layer_norm'", errors)


def test_a_policy_may_name_the_ops_of_other_runs(gradcheck):
    rule = {"ops": ["relu6", "add_rms_norm", "sdpa", "tank"], "tier": "eager"}
    (gradcheck.folder / "p.json").write_text(json.dumps(rule))
    name = gradcheck.spec({**TANH, "op": "tank", "graph": [NODE]})
    notes = gradcheck("run", name, "--policy", "p.json").stderr
    assert re.findall(r"names '(\w+)'", notes) == rule["ops"][:3]


def test_a_case_that_is_saved_alone_leaves_the_rules_of_other_cases_behind(gradcheck):
    rules = [{"ops": ["tank"], "tier": "split"}, {"ops": ["tank", "tanh"], "tier": "eager"}]
    graph = {**TANH, "name": "b", "op": "tank", "graph": [NODE]}
    name = gradcheck.spec(TANH, graph, defaults={"tolerance": rules, "dtypes": ["fp16"]})
    gradcheck("export", name, "--out", "out")
    results = gradcheck.report("out", "--device", "recorded", status=1)["results"]
    assert [it["tensors"][0]["policy"]["tier"] for it in results] == ["eager", "split"]
