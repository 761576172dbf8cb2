"""Works out which sessions a Nox session can notify, by reading its code and the helpers that it refers to.

The answer may hold too many sessions: a part of a name that is known only at run time matches anything.
"""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import os
import re
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .nox_queue import normalize_variant

ANY_NAME = ".*"
_UNKNOWN = object()
_STANDARD_LIBRARY = os.path.join(os.path.dirname(inspect.__file__), "")
_PLACEHOLDER = r"\{[^}]*\}|%(?:\(\w+\))?[rsd]"  # These are the fields of `str.format` and of the `%` operator.


def notified_patterns(session: Any) -> set[str]:
    """Return regular expressions for the names that a session may notify, as `normalize_variant` spells them."""
    function = session.func
    while not isinstance(function, FunctionType) and hasattr(function, "func"):
        function = function.func
    patterns: set[str] = set()
    for notifier in _notifying_functions(function):
        is_session = notifier.__code__ is inspect.unwrap(function).__code__
        parameters = getattr(session.func, "call_spec", {}) if is_session else {}
        patterns.update(_Scope(notifier, parameters, session.func.python).notified_patterns())
    return patterns


def _notifying_functions(root: object) -> list[FunctionType]:
    """Return the functions that mention `notify`, among `root` and all the code that it refers to."""
    notifying = []
    pending = [root]
    seen = {id(root): root}
    for value in pending:  # The loop appends to this list.
        if (
            isinstance(value, FunctionType)
            and _is_session_code(value.__globals__)
            and "notify" in _names(value.__code__)
        ):
            notifying.append(value)
        for other in _referents(value):
            if not isinstance(other, (str, int, float)) and id(other) not in seen:
                seen[id(other)] = other
                pending.append(other)
    return notifying


def _referents(value: object) -> Iterator[object]:
    """Yield the objects whose code may run when `value` is called or used."""
    if isinstance(value, FunctionType):
        yield from _closure(value).values()
        if _is_session_code(value.__globals__):
            yield from value.__defaults__ or ()
            yield from _mentioned_globals(value)
    elif isinstance(value, (MethodType, staticmethod, classmethod)):
        yield value.__func__
        yield getattr(value, "__self__", None)
    elif isinstance(value, functools.partial):
        yield from (value.func, *value.args)
    elif type(value) in (list, tuple, set, dict):
        yield from value.values() if isinstance(value, dict) else value  # type: ignore[misc]
    elif isinstance(value, type):
        module = sys.modules.get(value.__module__)
        if module and _is_session_code(vars(module)):
            yield from (*vars(value).values(), *value.__bases__)
    elif not isinstance(value, ModuleType):
        yield type(value)
        yield inspect.getattr_static(value, "__wrapped__", None)  # Another session has this, and a cached function.


def _mentioned_globals(function: FunctionType) -> Iterator[object]:
    """Yield the global variables that a function mentions, and the attributes that it may take from modules."""
    names = _names(function.__code__)
    namespaces = [function.__globals__, sys.modules]  # An import inside the function takes its module from the second.
    for namespace in namespaces:  # The loop appends to this list.
        for name in names & namespace.keys():
            value = namespace[name]
            if type(value) is not ModuleType:
                yield value
            elif _is_session_code(vars(value)) and not any(vars(value) is other for other in namespaces):
                namespaces.append(vars(value))


def _is_session_code(namespace: dict[str, Any]) -> bool:
    """Return whether a module, given by its globals, is the project's own or belongs to an add-on for Nox."""
    package = str(namespace.get("__name__")).partition(".")[0]
    path = namespace.get("__file__") or ""
    if "site-packages" in path or "dist-packages" in path:
        return "nox" in package and package != "nox"
    is_standard = path.startswith(_STANDARD_LIBRARY) or package in sys.builtin_module_names
    return not is_standard and package not in ("nox", "lanes")


@functools.cache
def _names(code: CodeType) -> frozenset[str]:
    """Return the names of the global variables and attributes in a function and in the functions inside it."""
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= _names(constant)
    return frozenset(names)


def _closure(function: FunctionType) -> dict[str, object]:
    variables = {}
    for index, cell in enumerate(function.__closure__ or ()):
        try:
            variables[function.__code__.co_freevars[index]] = cell.cell_contents
        except ValueError:  # The variable has no value yet.
            continue
    return variables


@functools.cache
def _definitions(path: str) -> dict[int, list[ast.AST]]:
    """Return the functions of a source file by their first line, which is that of the first decorator."""
    definitions: dict[int, list[ast.AST]] = {}
    for node in ast.walk(ast.parse("".join(linecache.getlines(path)))):
        if isinstance(node, (ast.FunctionDef, ast.Lambda)):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            definitions.setdefault(first, []).append(node)
    return definitions


class _Scope:
    """Turns the expressions in one function into regular expressions for their possible values."""

    def __init__(self, function: FunctionType, parameters: dict[str, object], python: object) -> None:
        code = function.__code__
        self._nodes: list[ast.AST] = []
        for definition in _definitions(code.co_filename).get(code.co_firstlineno, ()):
            self._nodes += ast.walk(definition)
        self._parameters = parameters
        self._outer = function.__globals__ | _closure(function)
        self._python = python

    def notified_patterns(self) -> Iterator[str]:
        """Yield a pattern for the name in each use of `notify`."""
        if not self._nodes:  # The function has no source file.
            yield ANY_NAME
        calls = {node.func: node for node in self._nodes if isinstance(node, ast.Call)}
        for node in self._nodes:
            # An object that exists while the noxfile loads, such as a chat client, is not a session.
            if isinstance(node, ast.Attribute) and node.attr == "notify" and self._value(node.value) is _UNKNOWN:
                targets = []
                if call := calls.get(node):
                    targets = call.args[:1] or [keyword.value for keyword in call.keywords if keyword.arg == "target"]
                yield self._pattern(targets[0], ()) if targets else ANY_NAME

    def _pattern(self, node: ast.AST, resolving: tuple[str, ...]) -> str:
        """Return the pattern for an expression. `resolving` are the variables whose values depend on it."""
        if isinstance(node, ast.JoinedStr):
            return "".join(self._pattern(part, resolving) for part in node.values)
        if isinstance(node, ast.FormattedValue) and not node.format_spec and node.conversion in (-1, ord("s")):
            return self._pattern(node.value, resolving)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return self._pattern(node.left, resolving) + self._pattern(node.right, resolving)
        if isinstance(node, ast.IfExp):
            return _either([self._pattern(node.body, resolving), self._pattern(node.orelse, resolving)])
        if template := _template(node):
            return ANY_NAME.join(map(_literal, re.split(_PLACEHOLDER, template)))
        if isinstance(node, ast.Name) and node.id not in resolving and self._bindings(node.id):
            return self._variable(node.id, (*resolving, node.id))
        return _literal(self._value(node))

    def _variable(self, name: str, resolving: tuple[str, ...]) -> str:
        """Return the pattern for all values that a local variable or a parameter gets."""
        patterns = []
        for binding in self._bindings(name):
            if isinstance(binding, ast.arg):
                patterns.append(_literal(self._parameters.get(name, _UNKNOWN)))
                continue
            statement = next(node for node in self._nodes if binding in ast.iter_child_nodes(node))
            if isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value:
                patterns.append(self._pattern(statement.value, resolving))
            elif isinstance(statement, (ast.For, ast.comprehension)):
                patterns += self._items(statement.iter, resolving)
            else:
                patterns.append(ANY_NAME)
        return _either(patterns)

    def _items(self, node: ast.AST, resolving: tuple[str, ...]) -> list[str]:
        """Return a pattern for each item that a loop takes from an expression."""
        if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
            return [self._pattern(item, resolving) for item in node.elts]
        items = self._value(node)
        if isinstance(items, (list, tuple, set, dict)) and items:
            return [_literal(item) for item in items]
        return [ANY_NAME]

    def _bindings(self, name: str) -> list[ast.AST]:
        """Return the parameters and assignment targets with this name."""
        bindings: list[ast.AST] = []
        for node in self._nodes:
            is_target = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name
            if is_target or (isinstance(node, ast.arg) and node.arg == name):
                bindings.append(node)
        return bindings

    def _value(self, node: ast.AST) -> object:
        """Return the value of a constant, a global variable, its attribute or `session.python`, or else `_UNKNOWN`."""
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name) and not self._bindings(node.id):
            return self._outer.get(node.id, _UNKNOWN)
        if isinstance(node, ast.Attribute):
            if ast.unparse(node) == "session.python":
                return self._python
            owner = self._value(node.value)
            if node.attr == "__name__" or isinstance(owner, ModuleType):
                return getattr(owner, node.attr, _UNKNOWN)
        return _UNKNOWN


def _template(node: ast.AST) -> str:
    """Return the text in `"text" % values` or `"text".format(values)`, or "" for any other expression."""
    text = None
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
        text = node.left
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "format":
        text = node.func.value
    return text.value if isinstance(text, ast.Constant) and isinstance(text.value, str) else ""


def _literal(value: object) -> str:
    return re.escape(normalize_variant(str(value))) if isinstance(value, (str, int, float)) else ANY_NAME


def _either(patterns: list[str]) -> str:
    return ANY_NAME if ANY_NAME in patterns else f"(?:{'|'.join(patterns)})"
