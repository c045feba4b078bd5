"""Checks in several threads, and what a check leaves of the process's state."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import gradcheck
import jax
import jax.numpy as jnp
import numpy as np
import paddle
import pytest
import torch
import torch.nn.functional as F
from gradcheck.testing import spec_tests

VALUES = np.random.default_rng(0).standard_normal((4, 6)).astype("float32")


def process_state():
    backends = torch.backends.cuda
    return (
        torch.get_default_dtype(),
        torch.is_grad_enabled(),
        torch.get_rng_state().tolist(),
        (backends.flash_sdp_enabled(), backends.mem_efficient_sdp_enabled()),
        (backends.matmul.allow_tf32, torch.backends.cudnn.allow_tf32),
        jax.config.jax_enable_x64,
        paddle.get_default_dtype(),
        paddle.is_grad_enabled(),
        random.getstate(),
        np.random.get_state()[1].tolist(),
    )


def in_threads(work):
    before = process_state()
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(work, range(12)))
    assert process_state() == before
    return results


@pytest.mark.parametrize(
    ("tanh", "tensor"),
    [(torch.tanh, torch.tensor), (jnp.tanh, jnp.asarray), (paddle.tanh, paddle.to_tensor)],
    ids=["torch", "jax", "paddle"],
)
def test_checks_in_threads_are_right_and_leave_no_trace(tanh, tensor):
    def work(i):
        factor = 1 + 0.01 * (i % 2)
        return gradcheck.check(lambda x: factor * tanh(x), (tensor(VALUES),), reference=tanh).status

    assert in_threads(work) == ["pass", "fail"] * 6


def test_dropout_draws_the_same_in_every_run_though_other_checks_draw_too():
    x = torch.tensor(VALUES).double()
    assert in_threads(lambda _: gradcheck.check(F.dropout, (x,)).status) == ["pass"] * 12


def test_a_device_in_this_process_leaves_the_random_state(write):
    device = gradcheck.TorchDevice("mine")
    device.op("tanh")(lambda x: torch.tanh(x) + 0 * torch.rand(()))
    case = {"name": "a", "op": "tanh", "dtypes": ["fp32"], "inputs": {"x": {"shape": [4]}}}
    test = spec_tests(write("s.json", [case]), device=device, order=1, strict=True)
    assert in_threads(lambda _: test(0)) == [None] * 12


def test_another_thread_keeps_its_default_dtype_while_a_reference_runs():
    seen = set()

    def reference(x):
        other = threading.Thread(target=lambda: seen.add(torch.ones(1).dtype))
        other.start()
        other.join()
        return torch.tanh(x)

    gradcheck.assert_correct(torch.tanh, (torch.tensor(VALUES),), reference=reference)
    assert seen == {torch.float32}


def test_a_function_may_run_a_check_itself():
    def tanh(x):
        gradcheck.assert_correct(torch.sin, (torch.ones(2),), op="sin", order=0)
        return torch.tanh(x)

    gradcheck.assert_correct(tanh, (torch.tensor(VALUES),), op="tanh", order=0)


@pytest.mark.parametrize(
    "third",
    [
        lambda: torch.tensor([1 / 3]),
        lambda: torch.as_tensor(1 / 3),
        lambda: torch.full([1], 1 / 3),
        lambda: torch.ones(1) / 3,
        lambda: torch.arange(1, 2) / 3,
        lambda: torch.arange(1 / 3, 1),
        lambda: torch.linspace(0, 1, 4)[1],
        lambda: torch.empty(1).fill_(1 / 3),
        lambda: torch.tensor([9]).rsqrt(),
        lambda: 3.0 ** torch.tensor([-1]),
        lambda: torch.tensor([True]) * (1 / 3),
        lambda: torch.where(torch.tensor([True]), 1 / 3, 0.0),
    ],
)
def test_the_constants_of_a_reference_are_in_fp64(third):
    x = torch.tensor(VALUES).double()
    gradcheck.assert_correct(lambda x: x / 3, (x,), reference=lambda x: x * third())
