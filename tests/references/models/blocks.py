"""The blocks, each with the arguments that its model calls it with."""

import dataclasses
from collections.abc import Callable
from unittest import mock

import gradcheck
import torch
from transformers import AutoModel, AutoTokenizer, LlamaConfig

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
FACTOR = 1.01  # Of the gradient that is too large.
GPT2 = "distilbert/distilgpt2"
SENTENCES = [
    "The ferry left the harbour at dawn, and by noon the islands were out of sight.",
    "Nobody had watered the tomatoes.",
]


def llama(**how):
    sizes = {"hidden_size": 128, "intermediate_size": 344, "num_hidden_layers": 1}
    config = LlamaConfig(vocab_size=500, num_attention_heads=4, num_key_value_heads=2, **sizes)
    model = AutoModel.from_config(config, **how)
    return model, model.layers[0], {"input_ids": torch.randint(500, (2, 48))}


def distilgpt2(**how):
    """From the third block on, the first token has features in the thousands."""
    tokenizer = AutoTokenizer.from_pretrained(GPT2)
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModel.from_pretrained(GPT2, **how)
    return model, model.h[3], tokenizer(SENTENCES, padding=True, return_tensors="pt")


def skew(layer, parameter):
    """From now on the layer's gradient of that parameter is too large."""
    path, _, name = parameter.rpartition(".")
    owner = layer.get_submodule(path)
    forward = owner.forward

    def skewed(*inputs):
        alias = owner._parameters[name].clone()
        if alias.requires_grad:
            alias.register_hook(lambda gradient: gradient * FACTOR)
        with mock.patch.dict(owner._parameters, {name: alias}):
            return forward(*inputs)

    owner.forward = skewed


@dataclasses.dataclass(frozen=True)
class Block:
    build: Callable  # The model, the block within it, and a batch.

    @property
    def name(self):
        return self.build.__name__

    def called(self, attention, dtype, seed=0):
        """The block, and the positional and keyword arguments that it gets."""
        torch.manual_seed(seed)
        model, layer, batch = self.build(attn_implementation=attention, dtype=DTYPES[dtype])
        calls = []
        hook = layer.register_forward_pre_hook(lambda _, *it: calls.append(it), with_kwargs=True)
        with hook, torch.no_grad():
            model.eval()(**batch, use_cache=False)
        return layer, *calls[0]

    def check(self, dtype, seed=0, skewed=None, **how):
        kernel, _, _ = self.called("sdpa", dtype, seed)
        reference, inputs, kwargs = self.called("eager", dtype, seed)
        if skewed:
            skew(kernel, skewed)
        return gradcheck.check(kernel, inputs, kwargs=kwargs, reference=reference, seed=seed, **how)


BLOCKS = {block.name: block for block in map(Block, (llama, distilgpt2))}
