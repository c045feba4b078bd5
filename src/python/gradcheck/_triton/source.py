"""Rewrites a kernel, so that its statements mean to Python what they do to Triton's compiler."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

#: The name by which rewritten code reaches statements.py.
HELPERS = "_emulated_"


def _helper(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(
        ast.Attribute(ast.Name(HELPERS, ast.Load()), name, ast.Load()), [*arguments], []
    )


def _parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


class _Rewriter(ast.NodeTransformer):
    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        node.value = _helper("assigned", self.visit(node.value))
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is not None:
            value = self.visit(node.value)
            is_constant = "constexpr" in ast.unparse(node.annotation)
            node.value = value if is_constant else _helper("assigned", value)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        operands = (ast.Lambda(_parameters(), self.visit(one)) for one in node.values)
        name = "both" if isinstance(node.op, ast.And) else "either"
        return ast.copy_location(_helper(name, *operands), node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        is_negation = isinstance(node.op, ast.Not)
        return ast.copy_location(_helper("negated", node.operand), node) if is_negation else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        is_value = node.attr == "value" and isinstance(node.ctx, ast.Load)
        return ast.copy_location(_helper("value_of", node.value), node) if is_value else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name):
            node.func = ast.copy_location(_helper("callee", node.func), node.func)
        return node


def rewritten(function: Any, helpers: Any) -> Callable[..., Any]:
    """With its own file and lines, and nothing added to its module."""
    try:
        lines, first = inspect.getsourcelines(function)
    except OSError:  # It was typed at a prompt. Whatever Python would get wrong then raises.
        return function  # type: ignore[no-any-return]
    # Indented and not dedented, which would fail on a string that starts in the first column.
    outer: Any = ast.parse("def outer():\n" + textwrap.indent("".join(lines), " ")).body[0]
    definition = outer.body[0]
    definition.decorator_list, definition.returns = [], None
    definition.args.defaults = []
    definition.args.kw_defaults = [None] * len(definition.args.kwonlyargs)
    for node in ast.walk(definition.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    definition.body = [_Rewriter().visit(one) for one in definition.body]
    # Under another name, since a body that mentions its own means the module's.
    definition.name = f"{HELPERS}kernel"
    given: Mapping[str, Any] = {**inspect.getclosurevars(function).nonlocals, HELPERS: helpers}
    outer.args = _parameters(*given)
    outer.body.append(ast.Return(ast.Name(definition.name, ast.Load())))
    module = ast.increment_lineno(ast.fix_missing_locations(ast.Module([outer], [])), first - 2)
    outer.lineno = max(outer.lineno, 1)
    made: dict[str, Any] = {}
    exec(compile(module, function.__code__.co_filename, "exec"), function.__globals__, made)
    result = made["outer"](**given)
    result.__code__ = result.__code__.replace(co_name=function.__name__)
    result.__qualname__ = function.__qualname__
    result.__defaults__, result.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return result  # type: ignore[no-any-return]
