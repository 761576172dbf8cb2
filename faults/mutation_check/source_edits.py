"""Finds the small edits that can be made to a Python source, each of which is likely to break a test."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef

_OPPOSITES = {"==": "!=", "!=": "==", "<": ">", ">": "<", "<=": ">=", ">=": "<=", "+": "-", "-": "+"}


class Edit(NamedTuple):
    """The replacement of one node's text. Everything else in the file stays as it is."""

    node: ast.expr | ast.stmt
    text: str

    def apply(self, source: bytes) -> bytes:
        start, end = _span(source, self.node)
        return source[:start] + self.text.encode() + source[end:]


def _span(source: bytes, node: ast.expr | ast.stmt) -> tuple[int, int]:
    """Return the offsets of a node's first byte and of the byte after its last."""
    lines = source.splitlines(keepends=True)
    assert node.end_lineno is not None and node.end_col_offset is not None  # noqa: PT018
    start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
    return start, sum(map(len, lines[: node.end_lineno - 1])) + node.end_col_offset


def _text(source: bytes, node: ast.expr) -> str:
    start, end = _span(source, node)
    return source[start:end].decode()


def functions(source: bytes) -> list[Function]:
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, Function)]


def body_edits(source: bytes) -> Iterator[Edit]:
    """Yield edits inside functions. Those that swap an operator keep the file's size."""
    for function in functions(source):
        for node in (node for statement in function.body for node in ast.walk(statement)):
            match node:
                case ast.Return(value=ast.expr() as value):
                    yield Edit(value, "None")
                case ast.If(test=test) | ast.IfExp(test=test) | ast.Assert(test=test):
                    yield Edit(test, f"(not ({_text(source, test)}))")
                case ast.Expr(value=ast.Call()) | ast.AugAssign() | ast.Raise() | ast.Delete():
                    yield Edit(node, "pass")
                case ast.Compare() | ast.BinOp():
                    text = _text(source, node)
                    swapped = re.sub(r"(?<= )([=!<>]=|[-+<>])(?= )", lambda m: _OPPOSITES[m[0]], text, count=1)
                    if swapped != text:
                        yield Edit(node, swapped)


def constant_edits(source: bytes) -> Iterator[Edit]:
    """Yield edits to the values that a module or a class assigns at import."""
    module = ast.parse(source)
    for scope in [module, *(node for node in module.body if isinstance(node, ast.ClassDef))]:
        for statement in scope.body:
            if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
                # Only a few values of a table are taken, or one large table would get nearly all the edits.
                literals = [node for node in ast.walk(statement.value) if isinstance(node, ast.Constant)]
                yield from map(_other_value, literals[:2] or [statement.value])


def default_edits(source: bytes) -> Iterator[Edit]:
    """Yield edits to the default values of arguments."""
    for function in functions(source):
        yield from map(_other_value, filter(None, [*function.args.defaults, *function.args.kw_defaults]))


def _other_value(node: ast.expr) -> Edit:
    match node:
        case ast.Constant(value=bool() as flag):
            return Edit(node, repr(not flag))
        case ast.Constant(value=int() | float() as number):
            return Edit(node, repr(number + 1))
        case ast.Constant(value=str() as text):
            return Edit(node, repr(f"X{text[1:]}"))
        case ast.Constant(value=None):
            return Edit(node, "True")
    return Edit(node, "None")


def docstring_edits(source: bytes) -> Iterator[Edit]:
    """Yield edits to the output that doctests expect or, if the source has no doctest, to any docstring."""
    has_doctests = b">>> " in source
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, Function | ast.ClassDef | ast.Module) and ast.get_docstring(node):
            assert isinstance(node.body[0], ast.Expr)
            text = _text(source, node.body[0].value)
            before_a_character = r"(>>> .*\n *)[^\s.>\"]" if has_doctests else r"([\"']\s*)\w"
            edited = re.sub(before_a_character, r"\1X", text, count=1)
            if edited != text:
                yield Edit(node.body[0].value, edited)
