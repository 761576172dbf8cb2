"""Tells whether an edit to a Python file can affect a process that has run only some of the file's functions.

An outline divides a file into *parts*. With N outermost functions and methods, parts 0 to N - 1 are those functions.
Parts N to 2N are the code that runs at import, before, between and after their bodies. That includes decorators,
signatures and docstrings, and any function whose body shares a line with those.
"""

from __future__ import annotations

import ast
import base64
import hashlib
import re
import warnings
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from importlib.util import decode_source
from types import CodeType
from typing import Any, NamedTuple, Union

from .source_lines import code_lines

IMPORT_TIME_CODE = "code that runs at import"
ALL_IMPORT_TIME_LINES = (0, "<module>")  # `Outline.functions_of` takes this for every part that runs at import.

CO_OPTIMIZED = 0x1
_CO_ANY_GENERATOR = 0x20 | 0x200
_LONE_CARRIAGE_RETURN = re.compile(rb"\r(?!\n)")
_Definition = Union[ast.FunctionDef, ast.AsyncFunctionDef]


class Function(NamedTuple):
    name: str  # A method's name includes its class.
    first_line: int  # This is the line of the first decorator, if there is one.
    body_line: int  # The body starts here, after the signature and the docstring.
    last_line: int
    digest: str  # This covers only the body.


class Outline(NamedTuple):
    """The digests and line spans of one source text. They are the same on every Python version."""

    import_digest: str
    functions: Sequence[Function]
    code_mask: str  # This is a hexadecimal number, in which bit N is set if line N + 1 holds code.

    @classmethod
    def of(cls, source: bytes) -> Outline | None:
        """Return the outline of a file, or None if compiling it gives an error or a warning."""
        if _LONE_CARRIAGE_RETURN.search(source):
            return None  # Python versions disagree on where these end a line.
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                code = compile(source, "<outline>", "exec", dont_inherit=True, optimize=0)
                tree = ast.parse(source)
            return _outline(tree, code, decode_source(source))
        except (SyntaxError, ValueError, Warning, RecursionError, MemoryError):
            return None

    def to_json(self) -> Any:
        return [self.import_digest, [list(function) for function in self.functions], self.code_mask]

    @classmethod
    def from_json(cls, data: Any) -> Outline:
        import_digest, functions, code_mask = data
        return cls(import_digest, [Function(*function) for function in functions], code_mask)

    def functions_of(self, executed: Iterable[tuple[int, str]]) -> set[int]:
        """Return the indices of the parts that hold these code objects, each given by its line and its name."""
        count = len(self.functions)
        last_lines = [function.last_line for function in self.functions]
        parts: set[int] = set()
        for line, name in executed:
            index = bisect_left(last_lines, line)
            if (line, name) == ALL_IMPORT_TIME_LINES:
                parts.update(range(count, 2 * count + 1))
            elif index < count and _holds(self.functions[index], line, name):
                parts.add(index)
            else:
                parts.add(count + index)
        return parts

    def difference(self, new: Outline, functions: Collection[int], positioned: Collection[int]) -> str | None:
        """Name a change that can affect a process which has run only `functions`, or return None if there is none.

        The process has also seen the line numbers of the parts in `positioned`.
        """
        if self.import_digest != new.import_digest:
            return IMPORT_TIME_CODE
        for index, (before, after) in enumerate(zip(self.functions, new.functions)):
            if before.digest != after.digest and (index in functions or index in positioned):
                return f"function {before.name}"
        if not positioned:
            return None
        old_lines, new_lines = self._lines_of_parts(), new._lines_of_parts()
        for index in sorted(positioned):
            if old_lines[index] != new_lines[index]:
                is_function = index < len(self.functions)
                part = f"function {self.functions[index].name}" if is_function else IMPORT_TIME_CODE
                return f"the line numbers of {part}"
        return None

    def line_map(self, new: Outline) -> Callable[[int], int]:
        """Return a function that gives the new number of an old line.

        The result is exact for code outside the changed bodies, if the code that runs at import is unchanged. Any other
        line keeps its distance from the last such line before it.
        """
        count = len(self.functions)
        moved = {0: 0}
        if self.import_digest == new.import_digest:
            for index, (before, after) in enumerate(zip(self._lines_of_parts(), new._lines_of_parts())):
                if index >= count or self.functions[index].digest == new.functions[index].digest:
                    moved.update(zip(before, after))
        known = sorted(moved)

        def new_line(line: int) -> int:
            anchor = known[max(bisect_left(known, line + 1) - 1, 0)]
            return moved[anchor] + line - anchor

        return new_line

    def _lines_of_parts(self) -> list[list[int]]:
        """Return the numbers of the lines that hold code, for each part. A function's include its signature."""
        bits = f"{int(self.code_mask, 16):b}"[::-1]

        def lines(first: int, last: int) -> list[int]:
            return [line for line, bit in enumerate(bits[first - 1 : last], first) if bit == "1"]

        parts = [lines(function.first_line, function.last_line) for function in self.functions]
        first = 1
        for function in self.functions:
            parts.append(lines(first, function.body_line - 1))
            first = function.last_line + 1
        return [*parts, lines(first, len(bits))]


def _holds(function: Function, line: int, name: str) -> bool:
    if line >= function.body_line:
        return True
    # A lambda in a decorator or a default starts on the same lines as the function, but is not part of its body.
    return line >= function.first_line and name == function.name.rpartition(".")[2]


def _outline(tree: ast.Module, code: CodeType, text: str) -> Outline:
    lines = code_lines(text)
    kinds = dict(_function_kinds(code))
    functions = []
    at_import: list[str] = []
    attributes: dict[ast.ClassDef, set[str]] = {}
    done = 0
    for name, node, owner in _outermost_functions(tree, "", None):
        body_line = _body_line(node, lines)
        if body_line is None:
            continue
        first_line, last_line = _first_line(node), node.end_lineno or node.lineno
        digest = _digest(lines[body_line - 1 : last_line])
        functions.append(Function(name, first_line, body_line, last_line, digest))
        at_import += lines[done : body_line - 1]
        at_import.append(f"\0body {kinds.get((first_line, node.name), '')}")
        done = last_line
        if owner is not None:
            attributes.setdefault(owner, set()).update(_static_attributes(node, digest))
    at_import += lines[done:]
    at_import += [f"\0attributes {' '.join(sorted(names))}" for names in attributes.values()]
    mask = int("".join(["1" if line else "0" for line in reversed(lines)]), 2)
    return Outline(_digest(at_import), functions, f"{mask:x}")


def _digest(lines: Iterable[str]) -> str:
    text = "\n".join(filter(None, lines)).encode("utf-8", "surrogatepass")
    return base64.b64encode(hashlib.sha256(text).digest()[:12]).decode()


def _outermost_functions(
    node: ast.AST, prefix: str, owner: ast.ClassDef | None
) -> Iterator[tuple[str, _Definition, ast.ClassDef | None]]:
    """Yield each function that is not inside another, in the order of the text, with its full name and its class."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef)):
            yield prefix + child.name, child, owner
        elif isinstance(child, ast.ClassDef):
            yield from _outermost_functions(child, f"{prefix}{child.name}.", child)
        elif not isinstance(child, ast.expr):
            yield from _outermost_functions(child, prefix, owner)


def _first_line(statement: ast.stmt) -> int:
    decorators: list[ast.expr] = getattr(statement, "decorator_list", [])
    return decorators[0].lineno if decorators else statement.lineno


def _body_line(node: _Definition, lines: Sequence[str]) -> int | None:
    """Return the line on which the code after the docstring starts, or None if it shares that line with other code."""
    statements = node.body
    if ast.get_docstring(node, clean=False) is not None:
        statements = statements[1:]
    if not statements:
        return (node.end_lineno or node.lineno) + 1
    first = statements[0]
    if lines[first.lineno - 1][: first.col_offset].strip():
        return None
    return _first_line(first)


def _function_kinds(code: CodeType) -> Iterator[tuple[tuple[int, str], str]]:
    """Yield what each body decides without running: if it is a generator, and if its class needs a `__class__` cell."""
    for child in code.co_consts:
        if not isinstance(child, CodeType):
            continue
        if child.co_flags & CO_OPTIMIZED and not child.co_name.startswith("<generic parameters"):
            kind = "generator" if child.co_flags & _CO_ANY_GENERATOR else ""
            cell = "cell" if "__class__" in child.co_freevars else ""
            yield (child.co_firstlineno, child.co_name), kind + cell
        else:
            yield from _function_kinds(child)


def _static_attributes(method: _Definition, digest: str) -> set[str]:
    """Return the names that a method adds to `__static_attributes__`, which classes have from Python 3.13."""
    names = set()
    not_stored = set()
    has_class = False
    nodes: list[Any] = list(method.body)
    for node in nodes:  # This is `ast.walk`, at a third of the cost.
        kind = type(node)
        if kind is ast.Name or kind is ast.Constant or not isinstance(node, ast.AST):
            continue
        if kind is ast.ClassDef:
            has_class = True
        elif isinstance(node, ast.AugAssign) or (isinstance(node, ast.AnnAssign) and node.value is None):
            not_stored.add(node.target)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and node not in not_stored:
            names.update([node.attr] if getattr(node.value, "id", None) == "self" else [])
        for value in vars(node).values():
            if type(value) is list:
                nodes += value
            elif type(value) is not int:
                nodes.append(value)
    # Some of the names may belong to the inner class, so any edit to such a method counts.
    return {digest} if names and has_class else names
