"""Finds the commands that a Nox session runs itself, through its own code and the functions that it calls.

`plan.sharing.python_source` answers another question: it lists all that a session might run, and so counts every string
and the sessions that it requires. A job gets `suite` only if pytest is sure to be one of its own commands.
"""

import ast
from collections.abc import Iterable, Iterator

Variables = dict[str, list[str]]  # The words that each variable holds, as far as the source shows them.

_UNKNOWN = "$UNKNOWN"


class NoxfileSource:
    """The source code of a noxfile."""

    def __init__(self, source: bytes) -> None:
        module = ast.parse(source)
        self._functions = {node.name: node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)}
        self._globals: Variables = {}
        for statement in module.body:
            _record_assignment(statement, self._globals)

    def commands_of(self, session: str) -> Iterator[list[str]]:
        """Yield the words of each `session.run` in the session. A word that is not in the source is `$UNKNOWN`."""
        for function in self._functions.values():
            if _session_name(function) == session:
                yield from self._commands_in(function, {}, callers=())

    def _commands_in(
        self, function: ast.FunctionDef, parameters: Variables, callers: tuple[str, ...]
    ) -> Iterator[list[str]]:
        if function.name in callers:
            return
        variables = self._globals | parameters
        nodes = [node for node in ast.walk(function) if isinstance(node, ast.stmt | ast.Call)]
        for node in sorted(nodes, key=lambda node: (node.lineno, node.col_offset)):
            _record_assignment(node, variables)
            match node:
                case ast.Call(func=ast.Attribute(attr="run")):
                    yield _words(node.args, variables)
                case ast.Call(func=ast.Name(id=name)) if name in self._functions:
                    helper = self._functions[name]
                    yield from self._commands_in(helper, _bind(helper, node, variables), (*callers, function.name))


def _session_name(function: ast.FunctionDef) -> str:
    """Return the `name` that a decorator gives to the session, or else the function's own name."""
    for decorator in function.decorator_list:
        for keyword in decorator.keywords if isinstance(decorator, ast.Call) else ():
            if keyword.arg == "name":
                return ast.unparse(keyword.value).strip("'")
    return function.name


def _record_assignment(node: ast.AST, variables: Variables) -> None:
    """Update `variables` if the node assigns to a name, or adds to a list."""
    match node:
        case (
            ast.Assign(targets=[ast.Name(id=name)], value=value)
            | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
        ):
            variables[name] = _words([value], variables)
        case (
            ast.AugAssign(target=ast.Name(id=name), value=value)
            | ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="append" | "extend"), args=[value])
        ):
            variables[name] = variables.get(name, []) + _words([value], variables)


def _bind(function: ast.FunctionDef, call: ast.Call, variables: Variables) -> Variables:
    """Return the words that the call gives to each parameter of the function."""
    names = [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]
    parameters = {name: _words([value], variables) for name, value in zip(names, call.args, strict=False)}
    if function.args.vararg:
        parameters[function.args.vararg.arg] = _words(call.args[len(names) :], variables)
    for keyword in call.keywords:
        if keyword.arg:
            parameters[keyword.arg] = _words([keyword.value], variables)
    return parameters


def _words(expressions: Iterable[ast.expr], variables: Variables) -> list[str]:
    words = []
    for expression in expressions:
        match expression:
            case ast.Constant(value=str(text)):
                words += text.split()
            case ast.Name(id=name):
                words += variables.get(name, [_UNKNOWN])
            case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.JoinedStr(values=parts):
                words += _words(parts, variables)
            case ast.BinOp(left=left, right=right):
                words += _words([left, right], variables)
            case (
                ast.Starred(value=inner)
                | ast.IfExp(body=inner)
                | ast.BoolOp(values=[*_, inner])
                | ast.Call(func=ast.Attribute(attr="split"), args=[inner])
                | ast.Call(func=ast.Attribute(attr="split", value=inner))
            ):
                words += _words([inner], variables)
            case _:
                words.append(_UNKNOWN)
    return words
