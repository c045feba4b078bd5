"""Spec files as pytest tests."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Sequence

import pytest

from . import _frameworks, _native, _test_run
from ._calls import WORKING
from ._device import Device, DeviceServer
from ._policy import Policy, policy_json

__all__ = ["spec_tests"]


def spec_tests(
    *specs: str | os.PathLike[str],
    device: str | os.PathLike[str] | Device = "cpu",
    dtypes: Sequence[str] = WORKING,
    order: int = 2,
    oracle: str = "precise",
    policy: Policy = None,
    seed: int = 0,
    strict: bool = False,
) -> Callable[[int], None]:
    """A test for each case of the spec files and folders. Assign it to a name that pytest collects:

        test_kernels = spec_tests("specs/", device="my_kernels.py")

    `device` is what `--device` takes, and then runs isolated; or a device object, which runs in
    this process. The rest are the flags of `gradcheck run`. A case of which nothing could be
    checked is skipped, unless `strict` makes it fail.
    """
    if oracle not in ("precise", "fd"):
        raise ValueError('oracle must be "precise" or "fd"')
    if order not in (0, 1, 2):
        raise ValueError("order must be 0, 1 or 2")
    server = DeviceServer(device) if isinstance(device, Device) else None
    suite = {
        "paths": [os.fspath(path) for path in specs],
        "device": id(device) if isinstance(device, Device) else os.fspath(device),
        "python": sys.executable,
    }
    options = {
        "dtypes": _native.call("dtypes", words=list(dtypes)),
        "order": order,
        "oracle": oracle,
        "policy": policy_json(policy),
        "seed": seed,
    }
    ids = _native.call("list", server, suite=suite)

    def test(case: int) -> None:
        with (
            _frameworks.borrowed(_frameworks.load(device._framework))
            if isinstance(device, Device)
            else contextlib.nullcontext()
        ):
            results = _native.call("run", server, suite=suite, position=case, **options)
        for one in results:
            _test_run.note(one["report"])
        failures = [one for one in results if one["failed"] or (strict and not one["ok"])]
        if failures:
            pytest.fail("".join(one["text"] for one in failures), pytrace=False)
        # Recorded values that pass say nothing of the device.
        statuses = {one["status"] for one in results if one["device"] != "recorded"}
        text = "".join(one["text"] for one in results)
        if "xfail" in statuses:
            pytest.xfail(text)
        if "pass" not in statuses:
            pytest.skip(text or "the case has none of these dtypes")

    return pytest.mark.parametrize("case", range(len(ids)), ids=ids)(test)
