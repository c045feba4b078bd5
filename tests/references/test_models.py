"""The blocks of models/, and a few of their mutants. scripts/evidence checks them all."""

import pytest
from models.blocks import DISTILGPT2, LLAMA, not_passing


def named(value):
    return getattr(value, "name", None)


@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
@pytest.mark.parametrize(
    ("block", "flash"), [(LLAMA, False), (LLAMA, True), (DISTILGPT2, False)], ids=named
)
def test_sdpa_passes_against_eager_attention(block, flash, dtype):
    result = block.check(dtype, flash=flash)
    assert result.status == "pass", str(result)
    for name in ("hidden_states", *block.parameters):
        assert result[f"grad.{name}"].status == "pass"


@pytest.mark.parametrize("parameter", ["self_attn.k_proj.weight", "input_layernorm.weight"])
def test_a_gradient_one_percent_too_large_fails_under_its_name(parameter):
    result = LLAMA.check("fp32", skewed=parameter)
    assert (result.status, not_passing(result)) == ("fail", [f"grad.{parameter}"]), str(result)
    assert "1.01 times" in result.message
