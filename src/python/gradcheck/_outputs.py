"""What a function returns, as the outputs of a case."""

from __future__ import annotations

import array
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _trees
from ._calls import FLOATING, Call
from ._frameworks import Framework, Tensor
from ._native import Error
from ._records import Record
from ._trees import Path

#: Below this, fp32's budget for an integer is less than 1. Larger ones are split into digits.
_DIGIT = 2**16


class Returned(NamedTuple):
    path: Path
    #: Among all that was returned.
    position: int
    tensor: Tensor


def _keys(path: Path) -> tuple[Any, ...]:
    return tuple(key.value for key in path if key.unordered)


def _steps(path: Path) -> tuple[Any, ...]:
    return tuple(key.value for key in path)


def matched(wanted: Sequence[Path], found: Sequence[Returned]) -> list[Returned] | None:
    """In the order of `wanted`: by key, or by position if a side has none. None if keys differ."""
    for sign in (_steps, _keys):
        rest = list(found)
        taken = []
        for path in wanted:
            if same := [n for n, one in enumerate(rest) if sign(one.path) == sign(path)]:
                taken.append(rest.pop(same[0]))
        if not rest and len(taken) == len(wanted):
            return taken
    both_have_keys = any(map(_keys, wanted)) and any(_keys(one.path) for one in found)
    return None if both_have_keys else list(found)


def _listed(paths: Sequence[Path]) -> str:
    return ", ".join(_trees.spelled("", path) or "a tensor" for path in paths)


def digits_for(framework: Framework, tensor: Tensor) -> int:
    """How many digits an exact comparison takes of each element; 1 if it is no integer."""
    if is_inexact(framework, tensor) or framework.dtype_of(tensor) == "bool" or 0 in tensor.shape:
        return 1
    record = Record(framework, tensor)
    values = array.array("i" if record.dtype == "int32" else "q", record.bits())
    largest = max(max(values), -min(values))
    return 1 if largest < _DIGIT else 2 if largest < _DIGIT**2 else 4


def is_inexact(framework: Framework, tensor: Tensor) -> bool:
    return framework.is_complex(tensor) or framework.dtype_of(tensor) in FLOATING


def as_real(framework: Framework, tensor: Tensor, digits: int = 1) -> Tensor:
    """The floating tensor that the library judges. Parts and digits lie along a new last axis."""
    if framework.is_complex(tensor):
        return framework.parts(tensor)
    if framework.dtype_of(tensor) in FLOATING:
        return tensor
    if digits > 1:
        rest = framework.widest_integers(tensor)
        lower: list[Tensor] = []
        for _ in range(digits - 1):
            rest, lower = rest // _DIGIT, [rest % _DIGIT, *lower]
        tensor = framework.stack([rest, *lower])
    return framework.cast(tensor, framework.native_dtype("fp32"))


class Outputs:
    """The function's first call sets their order. Floating ones come first, as `y` or `y[i]`."""

    def __init__(self, framework: Framework, op: str) -> None:
        self._framework = framework
        self._op = op
        self.paths: list[Path] = []
        #: The integer and boolean outputs that the reference has too, and the digits of each.
        self._discrete: list[tuple[Path, int]] = []
        self._all_discrete: list[Path] = []
        self.left_out: dict[str, None] = {}

    def _split(self, returned: Any) -> tuple[list[Returned], list[Returned]]:
        """The floating or complex tensors, and the others."""
        framework = self._framework
        inexact: list[Returned] = []
        discrete: list[Returned] = []
        for position, (path, value) in enumerate(_trees.walk(returned)):
            if isinstance(value, float):
                self.left_out[f"output {position} (it is not a tensor)"] = None
            elif not framework.is_tensor(value):
                continue
            elif framework.is_key(value):
                self.left_out[f"output {position} (it is a random key)"] = None
            else:
                value = value.to_dense() if framework.is_sparse(value) else value
                group = inexact if is_inexact(framework, value) else discrete
                group.append(Returned(path, position, value))
        return inexact, discrete

    def of_op(self, returned: Any, call: Call) -> list[Tensor]:
        """In the catalogue's order: by key if the keys are its names, or else by position."""
        found = sorted(sum(self._split(returned), []), key=lambda one: one.position)
        names = [(one.name,) for one in call.outputs]
        if all(_keys(one.path) in names[: len(found)] for one in found):
            found.sort(key=lambda one: names.index(_keys(one.path)))
        for one in found[len(names) :]:
            self.left_out[f"output {one.position} ({self._op} has no such output)"] = None
        return [one.tensor for one in found[: len(names)]]

    def floating(self, returned: Any) -> list[Tensor]:
        return [as_real(self._framework, one.tensor) for one in self._split(returned)[0]]

    def has_discrete(self, returned: Any) -> bool:
        return bool(self._split(returned)[1])

    def plan(self, returned: Any, by_reference: Any, has_reference: bool) -> None:
        inexact, discrete = self._split(returned)
        self.paths = [one.path for one in inexact]
        self._all_discrete = [one.path for one in discrete]
        partners = self._partners(self._split(by_reference)[1])
        for one in discrete:
            if one.path in partners:
                pair = one.tensor, partners[one.path]
                digits = max(digits_for(self._framework, tensor) for tensor in pair)
                self._discrete.append((one.path, digits))
            else:
                why = "the reference lacks it" if has_reference else "it is not floating-point"
                self.left_out[f"output {one.position} ({why})"] = None

    def _partners(self, found: Sequence[Returned]) -> dict[Path, Tensor]:
        """For the function's integer and boolean outputs, those of `found` that stand for them."""
        taken = matched(self._all_discrete, found)
        if taken is not None and len(taken) == len(self._all_discrete):
            return {path: one.tensor for path, one in zip(self._all_discrete, taken, strict=True)}
        by_steps = {_steps(one.path): one.tensor for one in found}
        return {one: by_steps[_steps(one)] for one in self._all_discrete if _steps(one) in by_steps}

    def own(self, returned: Any, who: str) -> list[Tensor]:
        """The floating outputs, and then the discrete ones, of a function with no op."""
        inexact, discrete = self._split(returned)
        if (taken := matched(self.paths, inexact)) is None:
            raise Error(
                f"outputs are matched by key, but {who} returns "
                f"{_listed([one.path for one in inexact])} and the function {_listed(self.paths)}"
            )
        partners = self._partners(discrete)
        return [as_real(self._framework, one.tensor) for one in taken] + [
            as_real(self._framework, partners[path], digits)
            for path, digits in self._discrete
            if path in partners
        ]

    def names(self) -> list[str]:
        return _numbered("y", len(self.paths))

    def discrete_names(self) -> list[str]:
        return _numbered("int_y", len(self._discrete))

    def keys(self) -> dict[str, str]:
        """By name, the key of each output that has one."""
        paths = [*self.paths, *(path for path, _ in self._discrete)]
        pairs = zip([*self.names(), *self.discrete_names()], paths, strict=True)
        return {name: _trees.spelled("", path) for name, path in pairs if _keys(path)}

    def upstream(self, given: Any, catalogued: bool) -> list[Record | None]:
        """`grad_outputs=` by floating output. None is left to be drawn."""
        framework = self._framework
        found = []
        for position, (path, value) in enumerate(_trees.walk(given)):
            if not framework.is_tensor(value) or not is_inexact(framework, value):
                if getattr(getattr(value, "dtype", None), "name", "") == "void":
                    continue  # JAX's float0, which goes with an integer output.
                raise TypeError(
                    f"{_trees.spelled('grad_outputs', path)} must be a floating-point tensor of "
                    f"{framework.name}, or None to have it drawn"
                )
            real = framework.upstream_parts(value) if framework.is_complex(value) else value
            found.append(Returned(path, position, Record(framework, real)))
        if catalogued:
            return [one.tensor for one in found]
        taken = matched(self.paths, found)
        if taken is not None and len(taken) == len(self.paths):
            return [one.tensor for one in taken]
        by_steps = {_steps(one.path): one.tensor for one in found}
        if not by_steps.keys() <= set(map(_steps, self.paths)):
            raise TypeError(
                f"grad_outputs has {_listed([one.path for one in found])}, but the floating-point "
                f"outputs are {_listed(self.paths) or 'none'}; nest it as the function's result is"
            )
        return [by_steps.get(_steps(path)) for path in self.paths]


def _numbered(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}[{n}]" for n in range(count)]
