"""The `.npy` files that a spec names: their dtypes, and bits that were saved as integers."""

import numpy as np
import pytest


def x(**tensor):
    return {"name": "a", "op": "tanh", "inputs": {"x": tensor}}


VALUES = np.arange(24).reshape(2, 3, 4)
BF16_BITS = (VALUES.astype("f4").view("u4") >> 16).astype("u2")


@pytest.mark.parametrize(
    "array",
    [
        *(VALUES.astype(dtype) for dtype in ["f8", "f4", "f2", ">f4", "i8", "i2", "u1"]),
        np.asfortranarray(VALUES.astype("f4")),
        BF16_BITS,
        BF16_BITS.view("V2"),
    ],
)
@pytest.mark.parametrize("version", [(1, 0), (3, 0)])
def test_numpy_files_are_read_relative_to_the_spec(gradcheck, array, version):
    (gradcheck.folder / "sub").mkdir()
    with open(gradcheck.folder / "sub" / "x.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    case = {
        **x(file="x.npy"),
        "op": "reverse",
        "attrs": {"axis": [1]},
        "dtypes": ["bf16"],
    }
    recorded = {"y": {"values": VALUES[:, ::-1].tolist()}}
    name = gradcheck.spec({**case, "recorded": recorded}, name="sub/suite")
    assert gradcheck.report(name, "--device", "recorded")["summary"]["pass"] == 1


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (BF16_BITS, "read as bf16"),
        (VALUES.astype("c8"), "'c8'"),
        (np.array([None]), "'O'"),
    ],
)
def test_a_numpy_file_of_another_dtype_is_refused(gradcheck, array, message):
    np.save(gradcheck.folder / "x.npy", array)
    name = gradcheck.spec({**x(file="x.npy"), "dtypes": ["fp16"]})
    assert message in gradcheck("list", name, status=2).stderr


REALS = np.array([0.5, -1, 0, 3], "f4")
REALS_IN_BF16 = (REALS.view("u4") >> 16).astype("u2")


@pytest.mark.parametrize("place", ["inputs", "grad_outputs", "recorded"])
@pytest.mark.parametrize(
    ("array", "dtype"),
    [
        (REALS_IN_BF16.view("i2"), "bf16"),
        (REALS_IN_BF16.view("i2").astype(">i2"), "fp32"),
        (REALS.astype("f2").view("i2"), "fp16"),
        ((REALS / 1000).astype("f2").view("i2"), "fp16"),
        (REALS.astype("f2").view("u2"), "fp16"),
        (REALS.view("i4"), "fp32"),
        (REALS.view("u4"), "fp32"),
        (REALS.astype("f8").view("i8"), "fp64"),
    ],
)
def test_bits_saved_as_integers_are_refused_by_name(gradcheck, array, dtype, place):
    np.save(gradcheck.folder / "bits.npy", array)
    tensor = {"x" if place == "inputs" else "y": {"file": "bits.npy"}}
    name = gradcheck.spec({**x(shape=[4]), "dtypes": [dtype], place: tensor})
    assert array.dtype.name in gradcheck("list", name, status=2).stderr


@pytest.mark.parametrize(
    ("values", "stored", "dtype"),
    [
        ([-256, 0, 7], "i2", "bf16"),
        ([-20000, 300, 32767], "i2", "fp32"),
        ([16384, -16384], "i4", "fp16"),
        ([1 << 30, 5], "u4", "fp32"),
    ],
)
def test_integers_that_are_values_are_read_as_such(gradcheck, values, stored, dtype):
    np.save(gradcheck.folder / "x.npy", np.array(values, stored))
    negated = {"y": {"values": [-value for value in values]}}
    name = gradcheck.spec({**x(file="x.npy"), "op": "neg", "dtypes": [dtype], "recorded": negated})
    assert gradcheck.report(name, "--device", "recorded")["summary"]["pass"] == 1


def test_indices_that_look_like_bits_need_their_dtype(gradcheck):
    np.save(gradcheck.folder / "ids.npy", np.array([9000, 9001], "i2"))

    def lookup(**keys):
        inputs = {"table": {"shape": [9002, 1]}, "ids": {"file": "ids.npy", **keys}}
        return gradcheck.spec({"name": "a", "op": "embedding", "inputs": inputs})

    assert "int16" in gradcheck("list", lookup(), status=2).stderr
    gradcheck("list", lookup(dtype="int32"))
