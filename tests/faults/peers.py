"""Three customary checks, on the zoo's kernels and on the data that gradcheck draws."""

import functools
import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gradcheck._builtin.torch_ops import device as torch_device
from torch_kernel import FLOATING, Kernel, Tensor, zeros
from zoo import CASES, PROGRAM, TRIGGERS, Json

PEERS = ["torch.autograd.gradcheck", "assert_close against fp64", "flash-attention's rule"]

#: Above this many elements gradcheck's full Jacobian takes too long, and its fast mode is used.
FULL_JACOBIAN = 600

EVERY_AXIS = {"axis": None, "keepdim": False}
WINDOW = {"stride": None, "padding": 0, "ceil_mode": False}
DEFAULTS: dict[str, Json] = {
    **dict.fromkeys(["sum", "mean", "max", "prod"], EVERY_AXIS),
    **dict.fromkeys(["softmax", "log_softmax", "cumsum"], {"axis": -1}),
    **dict.fromkeys(["layer_norm", "batch_norm"], {"eps": 1e-5}),
    "attention": {"causal": False, "scale": None},
    "avg_pool2d": {**WINDOW, "count_include_pad": True},
    "conv2d": {"stride": 1, "padding": 0, "dilation": 1, "groups": 1, "layout": "NCHW"},
    "cross_entropy": {"reduction": "mean", "ignore_index": -100, "label_smoothing": 0.0},
    "elu": {"alpha": 1.0},
    "gelu": {"approximate": "none"},
    "leaky_relu": {"slope": 0.01},
    "max_pool2d": {**WINDOW, "dilation": 1},
    "mse_loss": {"reduction": "mean"},
    "rms_norm": {"eps": 1e-6},
    "rrelu": {"lower": 1 / 8, "upper": 1 / 3, "training": False},
    "softplus": {"beta": 1.0},
    "var": {**EVERY_AXIS, "correction": 1},
}


def normalised(op: str, given: Json, rank: int) -> Json:
    attrs = {**DEFAULTS.get(op, {}), **given}
    if "axis" in attrs and attrs["axis"] in (None, -1):
        attrs["axis"] = list(range(rank)) if attrs["axis"] is None else rank - 1
    if "padding" in attrs:
        attrs["stride"] = attrs["stride"] or attrs["kernel"]
        attrs["padding"] = np.broadcast_to(attrs["padding"], 4).reshape(2, 2).tolist()
        for name in {"kernel", "stride", "dilation"} & attrs.keys():
            attrs[name] = np.broadcast_to(attrs[name], 2).tolist()
    return attrs


class Problem:
    """One exported case in one dtype."""

    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        self.spec = json.loads(path.read_text())["cases"][0]
        self.dtype = self.folder.name
        self.op = self.spec["op"]
        self.name = next(
            c["name"]
            for c in CASES
            if self.spec["name"].rsplit(".", 1)[0].split("[")[0] == c["name"]
        )
        inputs = self.tensors("inputs", torch.float64)
        floating = [name for name, tensor in inputs.items() if tensor.is_floating_point()]
        self.wrt = [name for name in floating if name in self.spec.get("wrt", floating)]
        rank = next(iter(inputs.values())).ndim
        self.attrs = normalised(self.op, self.spec.get("attrs", {}), rank)
        self.function: Callable[..., Any] = torch_device._entries[self.op][0].function

    def tensors(self, group: str, dtype: torch.dtype) -> dict[str, Tensor]:
        found = {}
        for name, entry in self.spec.get(group, {}).items():
            values = torch.from_numpy(np.load(self.folder / entry["file"]))
            kind = dtype if values.is_floating_point() else values.dtype
            found[name] = zeros(values.shape, kind, entry.get("memory")).copy_(values).detach()
        return found

    def results(self, function: Callable[..., Any], dtype: torch.dtype, order: int) -> list[Tensor]:
        """y, the gradients, and the second order's tensors, of function(*differentiated)."""
        inputs = self.tensors("inputs", dtype)
        leaves = [inputs[name].requires_grad_() for name in self.wrt]
        y = function(*leaves)
        found = [y]
        if order >= 1:
            gy = self.tensors("grad_outputs", dtype)["y"].requires_grad_()
            found += torch.autograd.grad(y, leaves, gy, create_graph=True, materialize_grads=True)
        if order == 2:
            directions = self.tensors("directions", dtype)
            s = sum(
                (directions[name] * g).sum() for name, g in zip(self.wrt, found[1:], strict=True)
            )
            found += torch.autograd.grad(s, [*leaves, gy], materialize_grads=True)
        return [tensor.detach() for tensor in found]

    def in_pytorch(self, dtype: torch.dtype, noise: Tensor | None = None) -> Callable[..., Any]:
        inputs = self.tensors("inputs", dtype)
        if noise is not None:
            return lambda x: x * noise.to(dtype)
        return lambda *leaves: self.function(
            **{**inputs, **dict(zip(self.wrt, leaves, strict=True))}, **self.attrs
        )

    def reference(self, dtype: torch.dtype, noise: Tensor | None, order: int) -> list[Tensor]:
        try:
            return self.results(self.in_pytorch(dtype, noise), dtype, order)
        except RuntimeError as error:
            if order < 2:
                raise
            print(f"{self.name}: PyTorch's double backward raises: {error}", file=sys.stderr)
            return self.reference(dtype, noise, 1)

    def kernel(self, name: str, dtype: torch.dtype) -> Kernel:
        y = torch.zeros(np.load(self.folder / "oracle/y.npy").shape, dtype=dtype)
        return Kernel(name, self.tensors("inputs", dtype), self.wrt, self.attrs, y)

    def fails_gradcheck(self, name: str, order: int) -> bool:
        """Always in fp64, as its manual asks."""
        kernel = self.kernel(name, torch.float64)
        leaves = [kernel.inputs[wanted].requires_grad_() for wanted in self.wrt]
        fast = sum(leaf.numel() for leaf in leaves) + kernel.like.numel() > FULL_JACOBIAN
        checks = [torch.autograd.gradcheck, torch.autograd.gradgradcheck][:order]
        torch.manual_seed(0)
        return not all(
            check(kernel, leaves, raise_exception=False, fast_mode=fast) for check in checks
        )

    def verdicts(self, name: str, order: int, by_gradcheck: bool) -> list[bool | None]:
        """Whether each peer fails the kernel. The last has no meaning in fp64."""
        dtype = FLOATING[self.dtype]
        kernel = self.kernel(name, dtype)
        got = self.results(kernel, dtype, order)
        noise = kernel.noise if self.attrs.get("training") else None
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            want, own = (self.reference(of, noise, order) for of in (torch.float64, dtype))
        got = got[: len(want)]
        try:
            torch.testing.assert_close(got, [w.to(dtype) for w in want], equal_nan=True)
            close = True
        except AssertionError:
            close = False
        within = all(
            largest_error(g, w) <= (3 if i else 2) * largest_error(o, w)
            for i, (g, w, o) in enumerate(zip(got, want, own, strict=True))
        )
        return [by_gradcheck, not close, None if self.dtype == "fp64" else not within]


def largest_error(got: Tensor, want: Tensor) -> float:
    same = (got == want) | (got.isnan() & want.isnan())
    errors = torch.where(same, 0, (got.double() - want).abs().nan_to_num(torch.inf))
    return float(errors.max()) if errors.numel() else 0.0


@functools.cache
def problems() -> tuple[list[Problem], object]:
    folder = tempfile.TemporaryDirectory()
    subprocess.run(
        [PROGRAM, "export", TRIGGERS, "--out", folder.name], check=True, capture_output=True
    )
    return [Problem(path) for path in sorted(Path(folder.name).rglob("spec.json"))], folder


def verdicts(kernel: str, cases: set[str], order: int) -> Iterator[tuple[str, list[bool | None]]]:
    """For each dtype of each of these cases: the dtype, and whether each peer fails the kernel."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    chosen = [problem for problem in problems()[0] if problem.name in cases]
    by_gradcheck: dict[Path, bool] = {}
    # gradcheck runs once for a case, on the data of its widest dtype.
    for problem in sorted(chosen, key=lambda problem: list(FLOATING).index(problem.dtype)):
        case, most = problem.folder.parent, min(order, problem.spec.get("order", 2))
        if case not in by_gradcheck:
            by_gradcheck[case] = problem.fails_gradcheck(kernel, most)
        yield problem.dtype, problem.verdicts(kernel, most, by_gradcheck[case])
