"""Converts the commands in a noxfile, a tasks.py or another Python script to shell text.

Any call, list or string may turn out to be a command, so each becomes one line:

    session.run("pytest", "--cov", env={"A": "1"})    becomes    A=1 pytest --cov
    session.install(".")                              becomes    pip install .
    os.environ["A"] = compute()                       becomes    export A=$UNKNOWN
"""

import ast
import warnings
from collections.abc import Iterator
from functools import cache

_UNKNOWN = "$UNKNOWN"  # This stands for a value that is known only at run time.
# These methods of a Nox session or an Invoke context run a program that their arguments do not name.
_IMPLIED_PROGRAMS = {"install": ["pip", "install"], "chdir": ["cd"], "cd": ["cd"]}
_CALLS_WITHOUT_COMMANDS = ("version", "ArgumentParser", "load_toml")


@cache
def commands_in_python(source: str, functions: tuple[str, ...], with_notified: bool = True) -> str:
    """Return a line of shell text for each call, list and string in `functions`, and in the code that they use.

    If the source defines none of `functions`, all of the source is converted. Source that cannot be parsed is
    returned unchanged. `with_notified` says whether the Nox sessions that the code notifies count as used.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # A warning about the script belongs in the job's own log.
            module = ast.parse(source)
        _inline_unpacked_lists(module)
        lines: list[str] = []
        for statement in _reachable_statements(module, functions, with_notified):
            lines += _lines_for(statement)
    except (SyntaxError, ValueError, RecursionError):
        return source
    return "\n".join(lines)


def _inline_unpacked_lists(module: ast.Module) -> None:
    """Move a list that a function only unpacks to where it does so.

    After `tool = ["python", "-m", "coverage"]`, the command is then read from `session.run(*tool, "report")`.
    """
    for function in module.body:
        if not isinstance(function, ast.FunctionDef):
            continue
        nodes = list(ast.walk(function))
        for statement in function.body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=ast.List() | ast.Tuple() as words):
                    mentions = [node for node in nodes if isinstance(node, ast.Name) and node.id == name]
                    unpacked = [node for node in nodes if isinstance(node, ast.Starred) and node.value in mentions]
                    is_recursive = name in _names_used(ast.Expr(words))
                    if unpacked and len(unpacked) == len(mentions) - 1 and not is_recursive:
                        for node in unpacked:
                            node.value = words
                        statement.value = ast.Tuple([])


def _reachable_statements(module: ast.Module, functions: tuple[str, ...], with_notified: bool) -> list[ast.stmt]:
    """Return the top-level statements that may run when one of `functions` is called.

    These are the functions themselves, the statements that define no name, and every definition that those refer to. If
    the module defines none of `functions`, return all of its statements.
    """
    wanted = {name.replace("-", "_") for name in functions}
    definitions: dict[str, list[ast.stmt]] = {}
    reached: list[ast.stmt] = []
    for statement in module.body:
        names = _names_defined(statement)
        for name in names:
            definitions.setdefault(name, []).append(statement)
        if not names or names & wanted:
            reached.append(statement)
    if wanted.isdisjoint(definitions):
        return module.body
    for statement in reached:  # The loop also visits the statements that it appends.
        for name in _names_used(statement, with_notified):
            for definition in definitions.get(name, ()):
                if definition not in reached:
                    reached.append(definition)
    return reached


def _names_defined(statement: ast.stmt) -> set[str]:
    """Return the names that a top-level statement defines, including the alias in `@nox.session(name="alias")`."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        names = {statement.name}
        for decorator in statement.decorator_list:
            if not isinstance(decorator, ast.Call):
                continue
            for keyword in decorator.keywords:
                if keyword.arg == "name":
                    names.add(_shell_text(keyword.value).replace("-", "_"))
        return names
    if isinstance(statement, ast.Assign):
        return {target.id for target in statement.targets if isinstance(target, ast.Name)}
    if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
        return {statement.target.id}
    return set()


def _names_used(statement: ast.stmt, with_notified: bool = True) -> Iterator[str]:
    """Yield the names in a statement, and the function names of the Nox sessions that it requires or notifies."""
    for node in ast.walk(statement):
        sessions: list[str] = []
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.keyword) and node.arg == "requires":
            sessions = _shell_text(node.value).split()
        elif with_notified and isinstance(node, ast.Call) and _method_name(node) == "notify" and node.args:
            sessions = [_shell_text(node.args[0])]
        for session in sessions:
            yield session.replace("-", "_")  # type-check is the function type_check.
            yield session.partition("-")[0]  # tests-3.12 is the function tests.


def _lines_for(node: ast.AST) -> Iterator[str]:
    """Yield the lines of shell text for a statement or an expression."""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if is_docstring or _is_never_a_command(node):
        return
    if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Subscript):
        yield f"export {_shell_text(target.slice)}={_shell_text(node.value)}"
    elif isinstance(node, ast.Dict):
        yield " ".join(["export", *_assignments(node)])
    elif isinstance(node, ast.Call):
        yield from _lines_for_call(node)
    elif isinstance(node, ast.Constant | ast.JoinedStr | ast.List | ast.Tuple):
        yield _shell_text(node)
        yield from _lines_for_nested_code(node)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _lines_for(child)


def _is_never_a_command(node: ast.AST) -> bool:
    """Return whether this is one of the usual lines of a noxfile whose text only looks like a command.

    `nox.needs_version = ">=2025"` would be read as a redirection, `metadata.version("nox")` as a run of Nox, and
    `load_toml("pyproject.toml")` as a script, together with every file that it names. The keys of `@lanes.job` are
    already in the job's definition, and a glob among them would be read as a file that a command uses.
    """
    if isinstance(node, ast.Assign):
        return isinstance(target := node.targets[0], ast.Attribute) and target.attr == "needs_version"
    if isinstance(node, ast.Call):
        name = node.func.id if isinstance(node.func, ast.Name) else _method_name(node)
        return name in _CALLS_WITHOUT_COMMANDS or (name == "job" and ast.unparse(node.func) == "lanes.job")
    return False


def _lines_for_call(call: ast.Call) -> Iterator[str]:
    """Yield the call's positional arguments as one command, and further lines for its keyword arguments."""
    words: list[str] = []
    for keyword in call.keywords:
        if keyword.arg == "env" and isinstance(keyword.value, ast.Dict):
            words += _assignments(keyword.value)
        elif keyword.arg == "cwd":
            yield f"cd {_shell_text(keyword.value)}"
        elif isinstance(keyword.value, ast.Constant | ast.JoinedStr):
            yield f"{keyword.arg}={_shell_text(keyword.value)}"
        else:
            yield from _lines_for(keyword.value)
    words += _IMPLIED_PROGRAMS.get(_method_name(call), [])
    words += [_shell_text(argument) for argument in call.args]
    yield " ".join(words)
    yield from _lines_for(call.func)
    for argument in call.args:
        yield from _lines_for_nested_code(argument)


def _lines_for_nested_code(node: ast.AST) -> Iterator[str]:
    """Yield the lines for the parts of an expression that `_shell_text` leaves out, such as a call inside a list."""
    if isinstance(node, ast.List | ast.Tuple | ast.JoinedStr | ast.Starred | ast.FormattedValue):
        for child in ast.iter_child_nodes(node):
            yield from _lines_for_nested_code(child)
    elif not isinstance(node, ast.Constant):
        yield from _lines_for(node)


def _assignments(variables: ast.Dict) -> list[str]:
    """Return the items of a dict literal as `NAME=value` words."""
    assignments = []
    for key, value in zip(variables.keys, variables.values, strict=True):
        if key is not None:  # `**other` has no key.
            assignments.append(f"{_shell_text(key)}={_shell_text(value)}")
    return assignments


def _method_name(call: ast.Call) -> str:
    """Return "run" for `session.run(...)`, and "" for a call of a plain function."""
    return call.func.attr if isinstance(call.func, ast.Attribute) else ""


def _shell_text(node: ast.AST) -> str:
    """Return an expression's value as shell text. `session.python` becomes `${session.python}`."""
    if isinstance(node, ast.Constant):
        return str(node.value)
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_shell_text, node.values))
    if isinstance(node, ast.List | ast.Tuple):
        return " ".join(map(_shell_text, node.elts))
    if isinstance(node, ast.FormattedValue | ast.Starred):
        return _shell_text(node.value)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        joins_lists = isinstance(node.left, ast.List) or isinstance(node.right, ast.List)
        separator = " " if joins_lists else ""
        return _shell_text(node.left) + separator + _shell_text(node.right)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div) and ast.unparse(node.left).endswith("Path.cwd()"):
        return _shell_text(node.right)
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("str", "os.fspath") and len(node.args) == 1:
        return _shell_text(node.args[0])
    if isinstance(node, ast.Attribute) and node.attr == "executable":  # This is `sys.executable`.
        return "python"
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return "${" + f"{node.value.id}.{node.attr}" + "}"
    return _UNKNOWN
