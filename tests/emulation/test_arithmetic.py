"""Each operation gives what a GPU's instruction is documented to."""

import math

import gradcheck
import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.language.extra.libdevice import tanh

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
HALVES = [torch.float16, torch.bfloat16]


@triton.jit
def mapped(X, Y, Out, count, function: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    x, y = tl.load(X + i, mask=i < count), tl.load(Y + i, mask=i < count)
    tl.store(Out + i, function(x, y), mask=i < count)


def apply(function, x, y=None, dtype=None):
    out = torch.empty(x.shape, dtype=dtype or x.dtype)
    count = x.numel()
    y = x if y is None else y
    mapped[(1,)](x, y, out, count, triton.jit(function), triton.next_power_of_2(count))
    return out


def first(x, y):
    return x


def same(got, want):
    torch.testing.assert_close(got.double(), want.double(), rtol=0, atol=0, equal_nan=True)


def every(dtype):
    """All the numbers of a format of 8 or 16 bits."""
    count, bits = (256, torch.int8) if dtype.itemsize == 1 else (65536, torch.int16)
    return torch.arange(count).to(bits).view(dtype)


def round_about(dtype):
    """In fp32: each finite number, each tie, and their neighbours."""
    exact = every(dtype).double().nan_to_num(0, 0, 0).unique()
    points = torch.cat([exact, (exact[1:] + exact[:-1]) / 2]).float()
    return torch.cat([points, *(points.nextafter(torch.tensor(to)) for to in (-1e38, 1e38))])


@pytest.mark.parametrize("dtype", [*HALVES, E4M3, E5M2])
def test_casts_round_to_nearest_even_and_back_exactly(dtype):
    x = round_about(dtype)
    same(apply(first, x, dtype=dtype), x.to(dtype))
    same(apply(first, every(dtype), dtype=torch.float32), every(dtype))


@pytest.mark.parametrize("dtype", [E4M3, E5M2])
def test_fp8_saturates(dtype):
    top = torch.finfo(dtype).max
    x = torch.tensor([1.2 * top, -1e30, math.inf, -math.inf, math.nan])
    same(apply(first, x, dtype=dtype), torch.tensor([top, -top, top, -top, math.nan]))


def test_fp64_is_rounded_to_bf16_once():
    x = torch.tensor([1 + 2**-8 + 2**-40], dtype=torch.float64)
    assert apply(first, x, dtype=torch.bfloat16).item() == 1 + 2**-7


def test_a_cast_toward_zero():
    def cut(x, y):
        return x.to(tl.float16, fp_downcast_rounding="rtz")

    x = torch.tensor([2 - 2**-12, -2 + 2**-12, 1e9, math.inf])
    assert apply(cut, x).tolist() == [2 - 2**-10, -2 + 2**-10, 65504, math.inf]


def test_a_cast_to_integers_saturates():
    x = torch.tensor([-2.7, 2.7, 1e20, -1e20, math.nan])
    assert apply(first, x, dtype=torch.int32).tolist() == [-2, 2, 2**31 - 1, -(2**31), 0]
    assert apply(first, x, dtype=torch.int64).tolist() == [-2, 2, 2**63 - 1, -(2**63), 0]


@pytest.mark.parametrize("dtype", HALVES)
def test_16_bit_arithmetic_rounds_each_operation(dtype):
    def formula(x, y):
        return tl.where(x < y, (x + y) * x, -tl.abs(x - y) * 0.5)

    x, y = torch.randn(2, 999).to(dtype)
    same(apply(formula, x, y), torch.where(x < y, (x + y) * x, -(x - y).abs() * 0.5))


def test_fma_rounds_once():
    def residual(x, y):
        return tl.fma(x, x, y)

    assert apply(residual, torch.tensor([1 + 2**-12]), torch.tensor([-1.0])) == 2**-11 + 2**-24


def test_maximum_drops_a_nan_unless_asked():
    def drops(x, y):
        return tl.maximum(x, y)

    def keeps(x, y):
        return tl.maximum(x, y, propagate_nan=tl.PropagateNan.ALL)

    x, y = torch.tensor([math.nan, 1]), torch.tensor([2, math.nan])
    assert apply(drops, x, y).tolist() == [2, 1]
    assert apply(keeps, x, y).isnan().all()


@pytest.mark.parametrize("dtype", HALVES)
def test_a_16_bit_sum_is_a_tree_in_16_bits(dtype):
    def total(x, y):
        return tl.sum(x)

    big = 2 / torch.finfo(dtype).eps  # Adding 1 to it is a tie, and changes nothing.
    assert apply(total, torch.tensor([big, 1, 1, 1, -big, 0, 0, 0], dtype=dtype))[0] == 2


@triton.jit
def chained(a, b, c, d):
    return a * c, b * c + d


@triton.jit
def branching_maximum(a, b):
    if a > b:
        b = a
    return b


def test_scans_and_reductions_of_ones_own():
    def recurrence(x, y):
        return tl.associative_scan((x, y), 0, chained)[1]

    def later_maxima(x, y):
        return tl.associative_scan(x, 0, branching_maximum, reverse=True)

    def ranks(x, y):
        return tl.sort(x) + x.argmax(0) + tl.reduce(x, 0, branching_maximum, keep_dims=True)

    gates, x = torch.randint(-1, 2, (32,)).float(), torch.randperm(32).float()
    want = [0.0]
    for gate, one in zip(gates, x, strict=True):
        want.append(float(want[-1] * gate + one))
    assert apply(recurrence, gates, x).tolist() == want[1:]
    same(apply(later_maxima, x), x.flip(0).cummax(0).values.flip(0))
    same(apply(ranks, x), x.sort().values + x.argmax() + 31)


LIBRARY = {
    **{name: getattr(torch, name) for name in "tanh erf erfc erfinv rsqrt log1p expm1".split()},
    **{name: getattr(torch, name) for name in "asinh atan acos lgamma exp2 cosh log10".split()},
    "fast_logf": torch.log,
    "normcdf": torch.special.ndtr,
    "erfcinv": lambda x: torch.erfinv(1 - x),
    "cospi": lambda x: torch.cos(math.pi * x),
    "tgamma": lambda x: x.lgamma().exp(),
    "rcbrt": lambda x: x ** (-1 / 3),
    "sqrt_rn": torch.sqrt,
}


@pytest.mark.parametrize("name", LIBRARY)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_libdevice(name, dtype):
    function = getattr(libdevice, name)

    def call(x, y):
        return function(x)

    x = torch.linspace(0.05, 0.95, 16, dtype=torch.float32 if "fast" in name else dtype)
    tolerance = 2**-24 if x.dtype == torch.float32 else 1e-13
    want = LIBRARY[name](x.double())
    torch.testing.assert_close(apply(call, x).double(), want, rtol=tolerance, atol=0)


def test_libdevice_on_integers_and_by_a_name_imported_earlier():
    def mixed(x, y):
        whole = libdevice.llrint(x) + libdevice.round(x).to(tl.int32) + libdevice.float2int_ru(x)
        return whole + libdevice.popc(y) + libdevice.clz(y) + libdevice.pow(x, 2) + tanh(0 * x)

    got = apply(mixed, torch.tensor([2.5]), torch.tensor([7], dtype=torch.int32))
    assert got.item() == (2 + 3 + 3) + 3 + 29 + 6.25


def test_what_is_not_emulated_is_named():
    def assembly(x, y):
        return tl.inline_asm_elementwise("neg.f32 $0, $1;", "=r,r", [x], tl.float32, True, 1)

    def directed(x, y):
        return libdevice.add_rz(x, y)

    def narrow(x, y):
        return libdevice.tanh(x.to(tl.float16))

    with pytest.raises(NotImplementedError, match=r"inline assembly is not emulated: neg\.f32"):
        apply(assembly, torch.ones(4))
    with pytest.raises(NotImplementedError, match="fadd_rz is not emulated"):
        apply(directed, torch.ones(4))
    with pytest.raises(TypeError, match=r"__nv_tanhf takes \(fp32\) or \(fp64\), not \(fp16\)"):
        apply(narrow, torch.ones(4))


@triton.jit
def product(A, B, C, K: tl.constexpr, STEP: tl.constexpr, options: tl.constexpr):
    i, k = tl.arange(0, 16), tl.arange(0, STEP)
    total = tl.zeros((16, 16), tl.float32)
    for start in range(0, K, STEP):
        a = tl.load(A + i[:, None] * K + start + k[None, :])
        b = tl.load(B + (start + k[:, None]) * 16 + i[None, :])
        total += tl.dot(a, b, **options)
    tl.store(C + i[:, None] * 16 + i[None, :], total)


def multiply(a, b, step=32, **options):
    c = torch.empty(16, 16)
    product[(1,)](a, b, c, len(b), step, options)
    return c


def operands(dtype, terms=256):
    return torch.rand(16, terms).to(dtype), torch.rand(terms, 16).to(dtype)


@pytest.mark.parametrize("gpu", ["a100", "ada", "h100", "b200"])
@pytest.mark.parametrize("dtype", [*HALVES, torch.float32])
def test_a_sum_of_dots_is_one_chain_on_the_tensor_cores(gpu, dtype):
    gradcheck.emulate_triton(gpu)
    a, b = operands(dtype)
    same(multiply(a, b), gradcheck.tensor_core_matmul(a, b, gpu=gpu))


@pytest.mark.parametrize(
    ("precision", "bits"),
    [
        ("tf32", (9, 12)),
        ("bf16x3", (16, 20)),
        *((p, (20, 24)) for p in ("tf32x3", "bf16x6", "ieee")),
    ],
)
def test_input_precision(precision, bits):
    a, b = operands(torch.float32, 64)
    error = multiply(a, b, input_precision=precision) / (a.double() @ b.double()) - 1
    assert bits[0] < -math.log2(error.abs().max()) < bits[1]


def test_fp8_dots_and_their_imprecise_accumulator():
    a, b = operands(E4M3)
    same(multiply(a, b, 256), gradcheck.tensor_core_matmul(a, b, gpu="h100"))
    parts = zip(a.split(64, 1), b.split(64), strict=True)
    want = sum(gradcheck.tensor_core_matmul(*pair, gpu="h100") for pair in parts)
    same(multiply(a, b, 256, max_num_imprecise_acc=64), want)


def test_a_dot_of_integers_is_exact():
    a, b = (torch.randint(-128, 128, shape).char() for shape in ((16, 64), (64, 16)))
    same(multiply(a, b), a.long() @ b.long())


def test_a_dtype_that_the_gpu_lacks_is_an_error_with_the_choices():
    gradcheck.emulate_triton("a100")
    with pytest.raises(gradcheck.Error, match="a100 has no fp8e4nv; of fp8 it has fp8e5"):
        apply(first, torch.ones(4), dtype=E4M3)
    gradcheck.emulate_triton("v100")
    with pytest.raises(gradcheck.Error, match="do not multiply bf16, only fp16"):
        multiply(*operands(torch.bfloat16))


@triton.jit
def gather_into(Out, X, Places, Old, operation: tl.constexpr):
    i = tl.arange(0, 4)
    tl.store(Old + i, operation(Out + tl.load(Places + i), tl.load(X + i)))


def test_atomics_take_turns_and_round_each_time():
    places = torch.tensor([0, 1, 0, 0])
    out, old = torch.tensor([256.0, 0]).bfloat16(), torch.empty(4).bfloat16()
    gather_into[(1,)](out, torch.tensor([1.0, 5, 1, 2]).bfloat16(), places, old, tl.atomic_add)
    assert (out.tolist(), old.tolist()) == ([258, 5], [256, 0, 256, 256])
    out = torch.tensor([-9.0, -1])
    gather_into[(1,)](out, torch.tensor([-3.0, -5, -2, -4]), places, old, tl.atomic_max)
    assert out.tolist() == [-2, -1]


def test_random_numbers_are_philoxs():
    def draw(x, y):
        return tl.randint(0, x)

    # Random123's known answer for a key and a counter of zeros.
    assert apply(draw, torch.zeros(1, dtype=torch.int32), dtype=torch.int64).item() == 0x6627E8D5
