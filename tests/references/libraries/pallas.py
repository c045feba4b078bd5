"""The Pallas kernels that JAX ships for GPUs, with `interpret=True`."""

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax.experimental.pallas.ops.gpu import attention, layer_norm

from .case import Case, Family, gain, normal, upstream_gradient

DTYPES = {"fp32": jnp.float32, "fp16": jnp.float16, "bf16": jnp.bfloat16}


class JaxCase(Case):
    """Of a function with one output, and only floating inputs."""

    def inputs(self, dtype, seed=0):
        drawn = super().inputs(dtype, seed)
        return tuple(jnp.asarray(x.float().numpy(), DTYPES[dtype]) for x in drawn)

    def options(self, dtype):
        return {"reference": self.reference}

    def derivatives(self, function, inputs):
        y, backward = jax.vjp(function, *inputs)
        gradients = backward(jnp.asarray(upstream_gradient(y.shape).numpy(), y.dtype))
        return [torch.from_numpy(np.array(x, np.float32)) for x in (y, *gradients)]

    def widened(self, x):
        return x.astype(jnp.float32)


CASES = Family("pallas", JaxCase)
LENGTH, FEATURES, WIDTH = 64, 16, 200
SCALE, EPS = FEATURES**-0.5, 1e-5
BLOCKS = attention.BlockSizes(*[32] * 6)


def add_attention(name, causal):
    @jax.jit
    def kernel(q, k, v):
        return attention.mha(q, k, v, None, SCALE, causal, BLOCKS, interpret=True)

    def plain(q, k, v):
        scores = SCALE * jnp.einsum("bqhd,bkhd->bhqk", q, k, preferred_element_type=jnp.float32)
        if causal:
            scores = jnp.where(jnp.tri(LENGTH, dtype=bool), scores, -jnp.inf)
        return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores).astype(v.dtype), v)

    CASES.add(name, kernel, plain, *[normal(1, LENGTH, 2, FEATURES)] * 3)


@jax.jit
def fused_layer_norm(x, weight, bias):
    return layer_norm.layer_norm(x, weight, bias, eps=EPS, interpret=True)


def plain_layer_norm(x, weight, bias):
    h = x.astype(jnp.float32)
    h = (h - h.mean(-1, keepdims=True)) * jax.lax.rsqrt(h.var(-1, keepdims=True) + EPS)
    return (h * weight + bias).astype(x.dtype)


add_attention("attention", causal=False)
add_attention("attention.causal", causal=True)
CASES.add(
    "layer_norm",
    fused_layer_norm,
    plain_layer_norm,
    normal(2, 12, WIDTH),
    gain(WIDTH),
    normal(WIDTH),
)
