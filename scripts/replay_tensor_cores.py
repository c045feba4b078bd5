#!/usr/bin/env python3
"""Compares `gradcheck.tensor_core_matmul` with recordings of real tensor cores, bit for bit.

A recording is GPU_FORMAT.npy, such as h100_bf16.npy, in fp32. Each row holds the K factors a, the K
factors b, c, and the hardware's d = a . b + c. It needs PyTorch, for the formats that NumPy lacks.
"""

import argparse
import sys
from pathlib import Path

import gradcheck
import numpy as np
import torch

FORMATS = {
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "tf32": torch.float32,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
}


def mismatches(path: Path) -> tuple[int, int]:
    """The rows whose bits differ, and all rows."""
    gpu, _, operands = path.stem.partition("_")
    if operands not in FORMATS:
        sys.exit(f"{path}: the name must be GPU_FORMAT.npy, with one of {', '.join(FORMATS)}")
    table = torch.from_numpy(np.load(path).astype(np.float32))
    count, terms = len(table), table.shape[1] // 2 - 1
    a, b, c, d = table.split([terms, terms, 1, 1], dim=1)
    emulated = gradcheck.tensor_core_matmul(
        a.reshape(count, 1, terms).to(FORMATS[operands]),
        b.reshape(count, terms, 1).to(FORMATS[operands]),
        c.reshape(count, 1, 1),
        gpu=gpu,
    )
    return int((emulated[:, 0].view(torch.int32) != d.view(torch.int32)).sum()), count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    paths = sorted(parser.parse_args().folder.glob("*.npy"))
    if not paths:
        parser.error("the folder has no .npy file")
    wrong = 0
    for path in paths:
        differing, count = mismatches(path)
        print(f"{path.stem:12} {count - differing} of {count} rows match")
        wrong += differing
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
