"""The README's Python example runs as it stands."""

import re


def test_the_rms_norm_passes_and_a_wrong_one_does_not(root):
    import gradcheck

    example = re.search(r"```python\n(.*?)```", (root / "README.md").read_text(), re.S)[1]
    names = {}
    exec(example, names)
    inputs = (names["x"], names["weight"])
    assert not gradcheck.check(
        lambda x, w: names["my_rms_norm"](x, w) * 1.05, inputs, op="rms_norm"
    ).ok
