"""Some of the entries of opinfo/, of varied kinds. scripts/evidence checks them all."""

import pytest
from opinfo.entries import ENTRIES, EXPLANATIONS, WANTED

QUICK = """
    addcmul atan2 erfinv lgamma pow nn.functional.gelu
    abs clamp maximum where amax topk sort
    sum prod var cumsum logcumsumexp logsumexp masked.softmax
    addmm einsum linalg.cholesky linalg.solve linalg.eigh fft.irfft
    cat gather index_put scatter_add unfold
    nn.functional.conv2d nn.functional.max_pool1d nn.functional.interpolate.bilinear
    nn.functional.layer_norm nn.functional.batch_norm nn.functional.embedding
    nn.functional.cross_entropy nn.functional.dropout nn.functional.scaled_dot_product_attention
    _batch_norm_with_update polar vdot
""".split()


@pytest.mark.parametrize(
    ("name", "column"), [(name, column) for name in QUICK for column in ENTRIES[name].columns]
)
def test_entry_passes_and_its_mutant_fails(name, column):
    verdict = ENTRIES[name].verdict(column)
    assert verdict.status == ENTRIES[name].status(column), verdict.message


@pytest.mark.parametrize(
    ("name", "why"), [("floor", "the gradient is zero"), ("sparse.sampled_addmm", "sparse")]
)
def test_what_cannot_be_checked_is_counted_apart(name, why):
    assert ENTRIES[name].verdict("fp32 mutant").status == f"left out: {why}"


def test_explanations_name_checks_and_give_reasons():
    for name, columns in EXPLANATIONS.items():
        for column, explanation in columns.items():
            assert column in ENTRIES[name].columns
            assert explanation["status"] != WANTED[column] and explanation["reason"]
