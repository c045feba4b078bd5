"""The blocks, each with the arguments that its model calls it with."""

import dataclasses
from collections.abc import Callable
from unittest import mock

import gradcheck
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoConfig, AutoModel, AutoTokenizer, LlamaConfig

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
FACTOR = 1.01  # Of the gradient that is too large.
GPT2 = "distilbert/distilgpt2"
SENTENCES = [
    "The ferry left the harbour at dawn, and by noon the islands were out of sight.",
    "Nobody had watered the tomatoes.",
]


def llama_config():
    sizes = {"hidden_size": 128, "intermediate_size": 344, "num_hidden_layers": 1}
    return LlamaConfig(vocab_size=500, num_attention_heads=4, num_key_value_heads=2, **sizes)


def random_llama(**how):
    return AutoModel.from_config(llama_config(), **how), {"input_ids": torch.randint(500, (2, 48))}


def gpt2_config():
    return AutoConfig.from_pretrained(GPT2)


def pretrained_gpt2(**how):
    tokenizer = AutoTokenizer.from_pretrained(GPT2)
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(SENTENCES, padding=True, return_tensors="pt")
    return AutoModel.from_pretrained(GPT2, **how), batch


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
    name: str
    config: Callable
    build: Callable  # The model and a batch.
    path: str  # Of the block in the model.

    @property
    def parameters(self):
        """Their names. This runs no kernel, so a process may still fork after it."""
        with torch.device("meta"):
            model = AutoModel.from_config(self.config())
        return [name for name, _ in model.get_submodule(self.path).named_parameters()]

    def called(self, attention, dtype, seed=0):
        """The block, and the positional and keyword arguments that it gets."""
        torch.manual_seed(seed)
        model, batch = self.build(attn_implementation=attention, dtype=DTYPES[dtype])
        layer, calls = model.get_submodule(self.path), []
        hook = layer.register_forward_pre_hook(lambda _, *it: calls.append(it), with_kwargs=True)
        with hook, torch.no_grad():
            model.eval()(**batch, use_cache=False)
        return layer, *calls[0]

    def check(self, dtype, seed=0, *, flash=False, skewed=None):
        """SDPA has no fused kernel for a mask's gradient, so `flash` leaves that out."""
        kernel, _, _ = self.called("sdpa", dtype, seed)
        reference, inputs, kwargs = self.called("eager", dtype, seed)
        if skewed:
            skew(kernel, skewed)
        how = {"kwargs": kwargs, "reference": reference, "seed": seed}
        if not flash:
            return gradcheck.check(kernel, inputs, **how)
        wrt = ["hidden_states", *dict(kernel.named_children())]
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            return gradcheck.check(kernel, inputs, wrt=wrt, **how)


def not_passing(result):
    return [tensor.name for tensor in result.tensors if tensor.status != "pass"]


LLAMA = Block("llama", llama_config, random_llama, "layers.0")
# By the fourth block, the first token has features in the thousands.
DISTILGPT2 = Block("distilgpt2", gpt2_config, pretrained_gpt2, "h.3")
BLOCKS = LLAMA, DISTILGPT2
