"""fla's attention and linear attention, against the references that it ships.

Tensors are [batch, time, head, feature]. The data follow fla's tests: gates are logarithms of
sigmoids, and a delta rule's keys have unit length.
"""

import torch
import torch.nn.functional as F
from fla import ops
from fla.ops.attn.naive import naive_parallel_attn
from fla.ops.based.naive import naive_parallel_based
from fla.ops.delta_rule.naive import delta_rule_recurrence
from fla.ops.forgetting_attn.naive import naive_forgetting_attn
from fla.ops.gated_delta_rule.naive import naive_recurrent_gated_delta_rule
from fla.ops.gla.naive import naive_recurrent_gla
from fla.ops.hgrn import chunk_hgrn
from fla.ops.hgrn.naive import naive_recurrent_hgrn
from fla.ops.linear_attn.naive import naive_recurrent_linear_attn
from fla.ops.retention.naive import naive_retention
from fla.ops.simple_gla.naive import naive_recurrent_simple_gla

from .case import Family, in_fp32, normal, unit_vectors

CASES = Family("fla")
FEATURES = 16
CHUNKED, STEPWISE = 72, 20  # Lengths. A chunk is 64 steps, so the first has a ragged second one.


def vectors(length, heads=1):
    return normal(1, length, heads, FEATURES)


def qkv(length, heads=1):
    return [vectors(length, heads)] * 3


def log_gates(*shape):
    return normal(1, *shape, mean=2.0, then=F.logsigmoid)


def delta_data(length):
    keys = unit_vectors(1, length, 1, FEATURES)
    return keys, keys, vectors(length), normal(1, length, 1, then=torch.sigmoid)


def heads_first(function, *inputs):
    return function(*(x.transpose(1, 2) for x in inputs)).transpose(1, 2)


STATE = in_fp32(normal(1, 1, FEATURES, FEATURES))


def add_linear_attention(kernel, length, **options):
    CASES.add(
        kernel.__name__,
        lambda q, k, v: kernel(q, k, v, normalize=False)[0],
        lambda q, k, v: naive_recurrent_linear_attn(q, k, v)[0],
        *qkv(length),
        **options,
    )


def add_retention(kernel, length, **options):
    CASES.add(
        kernel.__name__,
        lambda q, k, v: kernel(q, k, v)[0],
        lambda q, k, v: heads_first(naive_retention, q, k, v),
        *qkv(length, heads=2),
        **options,
    )


def add_simple_gla(kernel, length, **options):
    CASES.add(
        kernel.__name__,
        lambda q, k, v, g: kernel(q, k, v, g)[0],
        lambda q, k, v, g: naive_recurrent_simple_gla(q, k, v, g)[0],
        *qkv(length),
        log_gates(length, 1),
        **options,
    )


def add_gla(kernel, length, **options):
    CASES.add(
        kernel.__name__,
        lambda q, k, v, g, state: kernel(q, k, v, g, initial_state=state, output_final_state=True),
        lambda q, k, v, g, state: naive_recurrent_gla(q, k, v, g, state, output_final_state=True),
        *qkv(length),
        log_gates(length, 1, FEATURES),
        STATE,
        **options,
    )


def add_delta_rule(kernel, length, **options):
    CASES.add(
        kernel.__name__,
        lambda q, k, v, beta: kernel(q, k, v, beta)[0],
        lambda *inputs: heads_first(lambda *moved: delta_rule_recurrence(*moved)[0], *inputs),
        *delta_data(length),
        **options,
    )


def add_hgrn(kernel, length):
    CASES.add(
        kernel.__name__,
        lambda x, g: kernel(x, g)[0],
        lambda x, g: naive_recurrent_hgrn(x, g)[0],
        normal(1, length, 32),
        log_gates(length, 32),
    )


add_linear_attention(ops.chunk_linear_attn, CHUNKED, uses_tf32=True)
add_linear_attention(ops.fused_recurrent_linear_attn, STEPWISE)
add_retention(ops.chunk_retention, CHUNKED, uses_tf32=True)
add_retention(ops.parallel_retention, CHUNKED, uses_tf32=True)
add_simple_gla(ops.chunk_simple_gla, CHUNKED, uses_tf32=True)
add_simple_gla(ops.fused_chunk_simple_gla, CHUNKED, uses_tf32=True)
add_simple_gla(ops.fused_recurrent_simple_gla, STEPWISE)
add_gla(ops.chunk_gla, CHUNKED, uses_tf32=True)
add_gla(ops.fused_recurrent_gla, STEPWISE)
add_delta_rule(ops.chunk_delta_rule, CHUNKED, dtypes=("fp16", "bf16"))  # It refuses fp32.
add_delta_rule(ops.fused_recurrent_delta_rule, STEPWISE)
add_hgrn(chunk_hgrn, 136)  # Its chunk is 128 steps.
add_hgrn(ops.fused_recurrent_hgrn, STEPWISE)
CASES.add(
    "chunk_gated_delta_rule",
    lambda q, k, v, beta, g: ops.chunk_gated_delta_rule(q, k, v, g, beta)[0],
    lambda q, k, v, beta, g: naive_recurrent_gated_delta_rule(q, k, v, beta, g)[0],
    *delta_data(CHUNKED),
    in_fp32(log_gates(CHUNKED, 1)),
    uses_tf32=True,
)
CASES.add(
    "parallel_based",
    lambda q, k, v: ops.parallel_based(q, k, v),
    lambda q, k, v: heads_first(naive_parallel_based, q, k, v),
    *qkv(CHUNKED),
)
CASES.add(
    "parallel_attn",
    lambda q, k, v: ops.parallel_attn(q, k, v),
    lambda q, k, v: naive_parallel_attn(q.float(), k.float(), v.float())[0].to(q.dtype),
    vectors(CHUNKED, heads=2),
    vectors(CHUNKED),
    vectors(CHUNKED),
    uses_tf32=True,
)
CASES.add(
    "parallel_forgetting_attn",
    lambda q, k, v, g: ops.parallel_forgetting_attn(q, k, v, g),
    lambda q, k, v, g: naive_forgetting_attn(q, k, v, g).to(q.dtype),
    *qkv(CHUNKED),
    in_fp32(log_gates(CHUNKED, 1)),
    uses_tf32=True,
)
