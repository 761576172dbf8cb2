"""Renders the commands in a noxfile, a tasks.py or another Python script as shell text."""

import ast
import warnings
from collections.abc import Iterator
from functools import cache

_UNKNOWN = "$UNKNOWN"
_IMPLIED_PROGRAMS = {"install": ["pip", "install"], "chdir": ["cd"], "cd": ["cd"]}
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@cache
def commands_in_python(source: str, functions: tuple[str, ...]) -> str:
    """Return one line for each call, list and text that the named sessions or tasks can reach.

    If the source has none of `functions`, all of it counts.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # those about the script are for the job's log
            module = ast.parse(source)
        return "\n".join(line for statement in _reachable(module, functions) for line in _lines(statement))
    except (SyntaxError, ValueError, RecursionError):
        return source


def _reachable(module: ast.Module, functions: tuple[str, ...]) -> list[ast.stmt]:
    """Return the named functions, the module's own statements, and the definitions that these refer to."""
    wanted = {name.replace("-", "_") for name in functions}
    definitions: dict[str, list[ast.stmt]] = {}
    reached: list[ast.stmt] = []
    for statement in module.body:
        names = _names_defined(statement)
        for name in names:
            definitions.setdefault(name, []).append(statement)
        if not names or names & wanted:
            reached.append(statement)
    if not wanted & definitions.keys():
        return module.body
    for statement in reached:  # grows while it is read
        for name in _names_used(statement):
            reached += [each for each in definitions.get(name, ()) if each not in reached]
    return reached


def _names_defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _Function | ast.ClassDef):
        keywords = [each for call in statement.decorator_list if isinstance(call, ast.Call) for each in call.keywords]
        aliases = {_word(keyword.value).replace("-", "_") for keyword in keywords if keyword.arg == "name"}
        return {statement.name, *aliases}
    if isinstance(statement, ast.Assign):
        return {target.id for target in statement.targets if isinstance(target, ast.Name)}
    if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
        return {statement.target.id}
    return set()


def _names_used(statement: ast.stmt) -> Iterator[str]:
    """Yield the names in a statement, and the sessions that it requires or notifies."""
    for node in ast.walk(statement):
        sessions: list[str] = []
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.keyword) and node.arg == "requires":
            sessions = _word(node.value).split()
        elif isinstance(node, ast.Call) and _callee(node) == "notify":
            sessions = [_word(argument) for argument in node.args[:1]]
        for session in sessions:
            yield from (session.replace("-", "_"), session.partition("-")[0])


def _lines(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return  # a docstring
    if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Subscript):
        yield f"export {_word(target.slice)}={_word(node.value)}"
    elif isinstance(node, ast.Dict):
        yield " ".join(["export", *_assignments(node)])
    elif isinstance(node, ast.Call):
        yield from _call_lines(node)
    elif _is_literal(node):
        yield _word(node)
        yield from _nested_calls(node)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _lines(child)


def _call_lines(call: ast.Call) -> Iterator[str]:
    assignments: list[str] = []
    for keyword in call.keywords:
        if keyword.arg == "env" and isinstance(keyword.value, ast.Dict):
            assignments += _assignments(keyword.value)
        elif keyword.arg == "cwd":
            yield f"cd {_word(keyword.value)}"
        elif isinstance(keyword.value, ast.Constant | ast.JoinedStr):
            yield f"{keyword.arg}={_word(keyword.value)}"
        else:
            yield from _lines(keyword.value)
    yield " ".join([*assignments, *_IMPLIED_PROGRAMS.get(_callee(call), ()), *map(_word, call.args)])
    yield from _lines(call.func)
    for argument in call.args:
        yield from _nested_calls(argument)


def _nested_calls(node: ast.AST) -> Iterator[str]:
    """Yield the lines for the parts of an expression that `_word` leaves out."""
    if isinstance(node, ast.List | ast.Tuple | ast.JoinedStr | ast.Starred | ast.FormattedValue):
        for child in ast.iter_child_nodes(node):
            yield from _nested_calls(child)
    elif not isinstance(node, ast.Constant):
        yield from _lines(node)


def _assignments(variables: ast.Dict) -> list[str]:
    return [f"{_word(key)}={_word(value)}" for key, value in zip(variables.keys, variables.values, strict=True) if key]


def _callee(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else ""


def _is_literal(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant | ast.JoinedStr | ast.List | ast.Tuple)


def _word(node: ast.AST) -> str:
    if isinstance(node, ast.Constant):
        return str(node.value)
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_word, node.values))
    if isinstance(node, ast.List | ast.Tuple):
        return " ".join(map(_word, node.elts))
    if isinstance(node, ast.FormattedValue | ast.Starred):
        return _word(node.value)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        separator = " " if isinstance(node.left, ast.List) or isinstance(node.right, ast.List) else ""
        return _word(node.left) + separator + _word(node.right)
    if isinstance(node, ast.Attribute) and node.attr == "executable":
        return "python"
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"${{{node.value.id}.{node.attr}}}"
    return _UNKNOWN
