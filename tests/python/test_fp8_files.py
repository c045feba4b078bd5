"""fp8 values and files, against ml_dtypes and PyTorch."""

import subprocess

import ml_dtypes
import numpy as np
import pytest
import torch

pytestmark = pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])


@pytest.fixture
def export(root, write, tmp_path):
    """The input as gradcheck writes it, and the exact result of a cast."""

    def export(values, dtype, to):
        np.save(tmp_path / "x.npy", values)
        case = {"name": "a", "op": "cast", "attrs": {"to": to}, "dtypes": ["fp32"], "order": 0}
        spec = write("s.json", [{**case, "inputs": {"x": {"file": "x.npy", "dtype": dtype}}}])
        subprocess.run([root / "build/gradcheck", "export", spec, "--out", tmp_path], check=True)
        return [np.load(tmp_path / "s/a/fp32" / name) for name in ("inputs/x.npy", "oracle/y.npy")]

    return export


def every_pattern(dtype):
    return np.arange(256, dtype="uint8").view(getattr(ml_dtypes, dtype))


def near_midpoints(dtype):
    """Each value, each midpoint and its neighbours in fp32, short of overflow."""
    values = every_pattern(dtype).astype("float32")[:128]
    values = values[np.isfinite(values)]
    middles = (values[1:] + values[:-1]) / 2
    last = np.nextafter(values[-1:] + (values[-1] - values[-2]) / 2, 0)
    points = np.concatenate(
        [values, middles, np.nextafter(middles, 0), np.nextafter(middles, np.inf), last]
    )
    return np.concatenate([points, -points])


def test_every_bit_pattern_is_read_and_written(export, dtype):
    patterns = every_pattern(dtype)
    written, values = export(patterns, dtype, "fp32")
    by_torch = torch.arange(256, dtype=torch.uint8).view(getattr(torch, dtype))
    np.testing.assert_array_equal(values, by_torch.double().numpy())
    np.testing.assert_array_equal(values, patterns.astype("float32"))
    nan = np.isnan(values)
    np.testing.assert_array_equal(written.view("uint8")[~nan], patterns.view("uint8")[~nan])
    assert np.isnan(written.view(patterns.dtype)[nan]).all()


def test_data_is_rounded_to_nearest_even(export, dtype):
    points = near_midpoints(dtype)
    bits = export(points, dtype, "fp32")[0].view("uint8")
    np.testing.assert_array_equal(bits, points.astype(getattr(ml_dtypes, dtype)).view("uint8"))
    by_torch = torch.from_numpy(points).to(getattr(torch, dtype))
    np.testing.assert_array_equal(bits, by_torch.view(torch.uint8).numpy())


def test_a_cast_rounds_to_nearest_even(export, dtype):
    points = near_midpoints(dtype)
    values = export(points, "fp32", dtype.removeprefix("float8_").removesuffix("fn"))[1]
    np.testing.assert_array_equal(
        values, points.astype(getattr(ml_dtypes, dtype)).astype("float32")
    )
