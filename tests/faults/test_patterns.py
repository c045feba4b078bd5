"""Right kernels, in many orders of summation, on data whose roundings do not average out."""

import json

import numpy as np
import pytest
import zoo

PATTERNS = {
    "constant": lambda n, rng: np.full(n, 0.7),
    "ramp": lambda n, rng: np.linspace(-1, 1.1, n),
    "alternating": lambda n, rng: np.resize([0.3, -0.31], n),
    "periodic": lambda n, rng: np.resize(rng.uniform(0, 1, 96), n),
    "lattice": lambda n, rng: rng.integers(0, 512, n) / 512 + 0.1,
    "few_values": lambda n, rng: rng.integers(-1, 3, n) * 0.3,
    "waves": lambda n, rng: np.sin(np.arange(n) / 300),
    "padded": lambda n, rng: np.where(np.arange(n) % 4096 < 900, rng.normal(size=n), 0.9),
}
SHAPES = {
    "sum": {"x": [3, 8192]},
    "cumsum": {"x": [2, 4096]},
    "var": {"x": [3, 4096]},
    "softmax": {"x": [3, 4096]},
    "layer_norm": {"x": [96, 1024], "weight": [1024], "bias": [1024]},
    "rms_norm": {"x": [3, 8192], "weight": [8192]},
    "linear": {"x": [4, 4096], "w": [3, 4096], "bias": [3]},
    "conv2d": {"x": [4, 32, 24, 24], "w": [2, 32, 3, 3]},
    "attention": {"q": [1, 1, 48, 32], "k": [1, 1, 384, 32], "v": [1, 1, 384, 32]},
}


def patterned_spec(folder, op, seed):
    """Each pattern in the first input, beside the same one and beside constants."""
    rng, cases = np.random.default_rng(seed), []
    for first in PATTERNS:
        for other in dict.fromkeys([first, "constant"]):
            inputs = {}
            for name, shape in SHAPES[op].items():
                values = PATTERNS[other if inputs else first](np.prod(shape), rng)
                file = f"{first}_{other}_{name}.npy"
                np.save(folder / file, rng.uniform(0.5, 1) * values.reshape(shape))
                inputs[name] = {"file": file}
            case = {"name": f"{first}_{other}", "op": op, "inputs": inputs, "order": 1}
            case["attrs"] = {"axis": [1]} if op in ("sum", "var") else {}
            case["grad_outputs"] = {"y": {"constant": 0.3}} if other == "constant" else {}
            cases.append(case | {"dtypes": ["fp32", "bf16"]})
    (folder / "patterns.json").write_text(json.dumps({"cases": cases}))
    return folder / "patterns.json"


@pytest.mark.parametrize("kernel", [k for k in zoo.CORRECT if zoo.op_of(k) in SHAPES])
def test_a_tensor_passes_unless_rounding_swamps_it(tmp_path, kernel):
    results = zoo.run(kernel, patterned_spec(tmp_path, zoo.op_of(kernel), seed=0))
    tensors = [(r["case"], t) for r in results for t in r["tensors"] if t["oracle"]]
    for case, tensor in tensors:
        swamped = "rounding" in tensor.get("message", "") and "rule" not in tensor
        assert tensor["status"] == ("inconclusive" if swamped else "pass"), (case, tensor)
    assert sum(tensor["status"] == "pass" for _, tensor in tensors) > len(tensors) / 2
