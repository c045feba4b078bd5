"""What frameworks do on a GPU, played by stand-ins on a CPU. tests/gpu has the real thing."""

import ctypes
import types

import gradcheck
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from gradcheck._frameworks import torch_memory
from gradcheck._frameworks.torch_framework import FRAMEWORK

ILLEGAL = "CUDA error: an illegal memory access was encountered"


def poke(address, offset):
    ctypes.c_float.from_address(address + 4 * offset).value = 0


def case(op, name=None, shape=(8,), **more):
    inputs = {"x": {"shape": shape}}
    return {"name": name or op, "op": op, "dtypes": ["fp32"], "order": 0, "inputs": inputs, **more}


KERNELS = f"""
import ctypes, functools, os
import gradcheck, torch

device, spoilt = gradcheck.TorchDevice("mine"), []

def launch(function, x, spoils=False):
    spoilt.append(spoils)
    if any(spoilt):
        raise RuntimeError("{ILLEGAL}: it is not implemented")
    return function(x)

device.op("abs", order=0)(lambda x: launch(abs, x, spoils=True))
device.op("own", order=0, reference=lambda x: launch(abs, x, True))(lambda x: launch(abs, x))

@device.op("neg", order=0)
def neg(x):
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
    return launch(torch.neg, x)

@device.op("relu", order=0)
def relu(x):
    if not x.is_contiguous():
        ctypes.c_float.from_address(x.data_ptr() + 4).value = 0
    return x.relu()

@functools.cache
def compiled():
    '''Once it has run, its backward reuses the memory of what its forward has saved.'''
    function = torch.compile(lambda x: torch.layer_norm(x, [8]), backend="aot_eager")
    function(torch.ones(3, 8, requires_grad=True)).sum().backward()
    return function

device.op("layer_norm", order=1, strides=False)(lambda x: compiled()(x))
"""


def test_a_file_of_kernels(run, write):
    spoilers = [case("abs"), case("neg", "after_kernel"), case("own"), case("neg", "after_own")]
    spec = write("spec.json", [*spoilers, case("relu"), case("layer_norm", shape=[3, 8], order=1)])
    results = run(spec, "--device", write("mine.py", KERNELS), status=1)
    assert [one["status"] for one in results] == ["crash", "pass", "crash", "pass", "fail", "pass"]
    assert ILLEGAL in results[0]["message"] and ILLEGAL in results[2]["message"]
    assert "wrote out of bounds of input x: 1 element in the gaps" in results[4]["message"]
    assert [one["status"] for one in results[5]["tensors"]] == ["pass", "pass"]


def test_an_illegal_access_in_a_probe_is_no_edge_of_the_domain():
    x = torch.linspace(1, 2, 5, dtype=torch.float64)

    def function(given):
        if 0 < (given - x).abs().max() < 0.1:
            raise RuntimeError(ILLEGAL)
        return given.square()

    result = gradcheck.check(function, (x,))
    assert result.status == "crash" and "until the process is restarted" in result.message


def test_an_illegal_access_in_a_run_that_was_not_asked_for_fails():
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)

        @staticmethod
        def backward(ctx, gy):
            if not gy.is_contiguous():
                raise RuntimeError(ILLEGAL)
            return 2 * gy

    result = gradcheck.check(Double.apply, (torch.randn(4, 6),), reference=lambda x: 2 * x)
    assert result.status == "fail"
    assert f"a slice of a wider one: RuntimeError: {ILLEGAL}" in result.message


@pytest.mark.parametrize("how", [{"op": "tanh"}, {"reference": torch.tanh}, {"mutates": "x"}])
@pytest.mark.parametrize(
    ("offset", "words"),
    [(35, "past its end (from offset 35)"), (-3, "before its start (from offset -3)")],
)
def test_a_write_beside_an_input(how, offset, words):
    def tanh(x):
        poke(x.data_ptr(), offset)
        return x.tanh()

    result = gradcheck.check(tanh, (torch.randn(5, 7),), **how)
    assert result.status == "fail" and f"of input x: 1 element {words}" in str(result)


def test_a_write_in_the_gaps_of_the_callers_strides():
    def tanh(x):
        if not x.is_contiguous():
            poke(x.data_ptr(), 7)
        return x.tanh()

    result = gradcheck.check(tanh, (torch.randn(5, 9)[:, :7],), op="tanh")
    assert result.status == "fail"
    assert "in the gaps of its strides [9, 1] (from offset 7)" in result.message


def test_a_write_past_an_upstream_gradient():
    class Negation(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: -x)
        backward = staticmethod(lambda ctx, gy: poke(gy.data_ptr(), 99) or -gy)

    result = gradcheck.check(Negation.apply, (torch.randn(5, 7),), op="neg")
    assert result.status == "fail" and "bounds of the upstream gradient of y" in str(result)


def test_a_read_past_an_input_is_named():
    def shifted(x):
        return (
            x
            + 0
            * torch.frombuffer((ctypes.c_float * 9).from_address(x.data_ptr()), dtype=x.dtype)[1:]
        )

    result = gradcheck.check(shifted, (torch.randn(8),), reference=torch.clone, order=0)
    assert result.status == "fail" and "read out of bounds of an input" in str(result)


def test_guards_round_a_jax_array():
    def tanh(x):
        poke(x.unsafe_buffer_pointer(), 8)
        return jnp.tanh(x)

    result = gradcheck.check(tanh, (jnp.linspace(-1, 1, 8, dtype="float32"),), op="tanh", order=0)
    assert result.status == "fail" and "past its end (from offset 8)" in str(result)


def test_guards_and_poison_with_paddle():
    import paddle

    def tanh(x):
        poke(x.data_ptr(), 2000)
        fresh.append(paddle.empty_like(x).numpy())
        return x.tanh()

    fresh = []
    result = gradcheck.check(tanh, (paddle.linspace(-1, 1, 2000),), op="tanh", order=0)
    assert result.status == "fail" and "past its end (from offset 2000)" in str(result)
    assert np.isnan(fresh[0]).all()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_a_fresh_buffer_holds_neither_zeros_nor_an_earlier_answer(dtype):
    class Relu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.relu()

        @staticmethod
        def backward(ctx, gy):
            (x,) = ctx.saved_tensors
            torch.zeros_like(gy)  # The allocator gets a block of zeros back.
            gx = torch.empty_like(gy)
            gx[x > 0] = gy[x > 0]
            unwritten.append(gx[x < 0])
            return gx

    unwritten = []
    result = gradcheck.check(Relu.apply, (torch.linspace(-1, 1, 64, dtype=dtype),), op="relu")
    assert (result["y"].status, result["grad.x"].status) == ("pass", "fail")
    assert (unwritten[0] != 0).all()
    assert not torch_memory._junk_switch().value


def test_cudas_cached_blocks_are_poisoned(monkeypatch):
    blocks = {size: torch.zeros(size, dtype=torch.uint8) for size in (512, 1024, 2048, 4096)}
    states = {512: "inactive", 1024: "active_allocated", 2048: "inactive"}
    segments = [
        {"device": 1, "blocks": [{"size": n, "state": state} for n, state in states.items()]},
        {"device": 0, "blocks": [{"size": 4096, "state": "inactive"}]},
    ]
    monkeypatch.setattr(torch.cuda, "memory_snapshot", lambda: segments)
    monkeypatch.setattr(torch, "empty", lambda size, **_: blocks[size])
    with FRAMEWORK.fresh_memory_poisoned(torch.device("cuda:1")):
        poisoned = [size for size, one in blocks.items() if one.view(torch.half).isnan().all()]
    assert poisoned == [512, 2048]


def test_a_mask_that_depends_on_the_dtype_is_replayed():
    def mask(x):
        return torch.rand(x.shape + (x.element_size(),))[..., 0] < 0.5

    def kernel(x):
        return torch.where(mask(x), x + x, 0)

    inputs = (torch.randn(16, 16).bfloat16(),)
    gradcheck.assert_correct(kernel, inputs, reference=lambda x: 2 * x * mask(x))


def test_cudnns_batch_norm_is_followed_step_by_step():
    """The operators have no kernel for a CPU, so only their formulas can give a result."""
    aten = torch.ops.aten

    def reference(x, weight, bias, gy):
        y, *saved, reserve = aten.cudnn_batch_norm(x, weight, bias, None, None, True, 0.1, 1e-5)
        return y, *aten.cudnn_batch_norm_backward(x, gy, weight, None, None, *saved, 1e-5, reserve)

    def kernel(x, weight, bias, gy, eps=1e-5):
        y, *saved = aten.native_batch_norm(x, weight, bias, None, None, True, 0.1, eps)
        wanted = [True] * 3
        return y, *aten.native_batch_norm_backward(
            gy, x, weight, None, None, *saved, True, eps, wanted
        )

    inputs = torch.randn(8, 4, 5), torch.randn(4), torch.randn(4), torch.randn(8, 4, 5)
    how = {"reference": reference, "order": 0}
    gradcheck.assert_correct(kernel, inputs, **how)
    assert gradcheck.check(lambda *x: kernel(*x, eps=1e-3), inputs, **how).status == "fail"


def test_an_xpus_random_state_is_restored(monkeypatch):
    states = ["before"]
    xpu = types.SimpleNamespace(
        is_initialized=lambda: True,
        get_rng_state_all=lambda: list(states),
        set_rng_state_all=lambda given: states.__setitem__(slice(None), given),
    )
    for name, function in vars(xpu).items():
        monkeypatch.setattr(torch.xpu, name, function)
    gradcheck.assert_correct(lambda x: states.append("drawn") or -x, (torch.randn(4),), op="neg")
    assert states == ["before"]


def cumsum_in_16_bits(x):
    totals = [x[0]]
    for row in x[1:]:
        totals.append(totals[-1] + row)
    return torch.stack(totals)


def scatter_add_in_16_bits(x, index, src):
    for places, row in zip(index, src, strict=True):
        x = x.scatter_add(0, places[None], row[None])
    return x


def matmul_in_parts(a, b):
    return sum(x @ y for x, y in zip(a.chunk(16, 1), b.chunk(16), strict=True))


def conv_by_fft(x, w):
    spectra = torch.fft.rfft(x)[:, None] * torch.fft.rfft(w, x.shape[-1]).conj()
    return torch.fft.irfft(spectra.sum(2), x.shape[-1])[..., : x.shape[-1] - w.shape[-1] + 1]


def halves(*shape):
    return torch.randn(shape).half()


HABITS = {
    "cumsum": (cumsum_in_16_bits, {"axis": 0}, lambda: [halves(200, 8)]),
    "scatter_add": (
        scatter_add_in_16_bits,
        {"axis": 0},
        lambda: [halves(2, 32), torch.randint(2, (200, 32)), halves(200, 32)],
    ),
    "matmul": (matmul_in_parts, {}, lambda: [halves(16, 512), halves(512, 16)]),
    "conv1d": (conv_by_fft, {}, lambda: [torch.randn(2, 16, 30), torch.randn(4, 16, 9)]),
}


@pytest.mark.parametrize("op", HABITS)
def test_the_device_torch_has_other_tiers_on_a_gpu(monkeypatch, op):
    from gradcheck import _builtin

    def status(gpu):
        monkeypatch.setattr(type(FRAMEWORK), "policy_of", lambda self, place: gpu)
        policy = _builtin.server("torch").info()["policy"]
        monkeypatch.undo()
        return gradcheck.check(function, inputs, op=op, attrs=attrs, order=0, policy=policy).status

    torch.manual_seed(0)
    function, attrs, draw = HABITS[op]
    inputs = draw()
    assert (status(None), status("h100")) == ("fail", "pass")
