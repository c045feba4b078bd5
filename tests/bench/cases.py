"""The work that speed and memory are measured on."""

import json
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LAYERS = json.loads((ROOT / "tests/data/layers.json").read_text())["cases"]


def case(op, **inputs):
    return {"name": op, "op": op, "inputs": inputs}


def shaped(*shape, **data):
    return {"shape": list(shape), **data}


LOOPS = [
    case(
        "delta_rule",
        q=shaped(64, 32),
        k=shaped(64, 32, uniform=[-0.3, 0.3]),
        v=shaped(64, 32),
        gate=shaped(64, uniform=[-0.2, 0]),
        beta=shaped(64, uniform=[0, 1]),
    ),
    case("cumprod", x=shaped(1000, uniform=[0.9, 1.1])),
]

LARGE = [
    case("rms_norm", x=shaped(8192, 8192), weight=shaped(8192)),
    case("swiglu", gate=shaped(4096, 11008), up=shaped(4096, 11008)),
    case(
        "cross_entropy",
        logits=shaped(4096, 32000, normal=[0, 2]),
        target=shaped(4096, dtype="int64", randint=[0, 32000]),
    ),
]


def with_batch(original, scale):
    """The case with `scale` times the first axis of every input but the parameters."""
    inputs = {
        name: spec
        if name in ("w", "weight", "bias")
        else {**spec, "shape": [max(1, round(scale * spec["shape"][0])), *spec["shape"][1:]]}
        for name, spec in original["inputs"].items()
    }
    return {**original, "inputs": inputs}
