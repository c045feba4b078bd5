"""The differentiable entries of OpInfo, and the checks of each."""

import dataclasses
import itertools
import json
from pathlib import Path

import torch
from sweep import Verdict
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import OpInfo

from .samples import OutOfScope, representatives

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "complex64": torch.complex64}
MUTANTS = ("fp32 mutant", "complex64 mutant")
WANTED = dict.fromkeys(DTYPES, "pass") | dict.fromkeys(MUTANTS, "fail")
LEFT_OUT = "left out"  # Begins the status of what no check can be made of.

# {entry: {a key of WANTED: {"status": what it gets instead, "reason": why}}}
EXPLANATIONS = json.loads(Path(__file__).with_name("explanations.json").read_text())
if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
    DEFECT = {"status": "fail", "reason": "a defect: on this CPU it adds taps or samples in bf16"}
    for kind, axes in itertools.product(("conv", "conv_transpose"), "123"):
        EXPLANATIONS.setdefault(f"nn.functional.{kind}{axes}d", {})["bf16"] = DEFECT


@dataclasses.dataclass(frozen=True)
class Entry:
    info: OpInfo

    @property
    def name(self):
        return self.info.full_name

    @property
    def columns(self):
        supported = self.info.supported_dtypes("cpu") & self.info.supported_backward_dtypes("cpu")
        return [column for column in WANTED if DTYPES[column.split()[0]] in supported]

    def status(self, column):
        explanation = EXPLANATIONS.get(self.name, {}).get(column)
        return explanation["status"] if explanation else WANTED[column]

    def verdict(self, column, seed=0):
        try:
            chosen = representatives(self.info, DTYPES[column.split()[0]], seed)
        except OutOfScope as obstacle:
            return Verdict(f"{LEFT_OUT}: {obstacle}")
        if column not in MUTANTS:
            return Verdict.of(*(sample.check(seed) for sample, _ in chosen))
        sample, position = chosen[0]
        if position is None:
            return Verdict(f"{LEFT_OUT}: the gradient is zero")
        result = sample.check_mutant(position, seed)
        mutated = f"grad.x{position}" if len(sample.inputs) > 1 else "grad.x"
        if result.status == "fail" and result[mutated].status != "fail":
            return Verdict("fail elsewhere", result.message)  # A false alarm is no catch.
        return Verdict.of(result)


ENTRIES = {entry.name: entry for entry in map(Entry, op_db) if entry.columns}
