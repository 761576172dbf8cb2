"""Reads from a session's source code which installations it begins with.

No other code of the session runs before those calls or between them. So their projects can be built while the
environment is still being made, with the same result as later.
"""

import ast
import inspect
import textwrap
from collections.abc import Callable, Mapping


def leading_installs(function: Callable[..., object]) -> list[list[str]]:
    """Return the arguments of each `session.install(...)` that stands at the start of the function.

    A requirement that is computed at run time is left out. The list ends before a call with any other unknown argument.
    """
    try:
        code = function.__code__  # A decorator's wrapper must not be taken for the function that it wraps.
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(code))).body
    except (AttributeError, OSError, SyntaxError, ValueError):
        return []
    if not isinstance(definition, ast.FunctionDef) or not code.co_argcount:
        return []
    local_names = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    constants = {name: value for name, value in function.__globals__.items() if name not in local_names}
    installs = []
    for statement in definition.body[1 if ast.get_docstring(definition) else 0 :]:
        match statement:
            case ast.Expr(ast.Call(func=method, args=arguments, keywords=[])):
                values = [_words_of(argument, constants) for argument in arguments]
                if ast.unparse(method) == f"{code.co_varnames[0]}.install" and None not in values:
                    installs.append([word for words in values for word in words or ()])
                    continue
        break
    return installs


def _words_of(argument: ast.expr, constants: Mapping[str, object]) -> list[str] | None:
    """Return the words that an argument stands for, or None if it may hold an option that Lanes cannot see."""
    match argument:
        case ast.Constant(str(word)):
            return [word]
        case ast.Name(name) | ast.Starred(ast.Name(name)):
            value = constants.get(name)
            words = list(value) if isinstance(value, list | tuple) else [value]
            return list(map(str, words)) if all(isinstance(word, str) for word in words) else None
        case ast.JoinedStr([ast.Constant(str(start)), *_]) if start.endswith("="):  # As in f"django=={version}".
            return None if start.startswith("-") else []
        case ast.Starred(ast.Call(func=ast.Attribute(attr="dependency_groups"))):
            return []
    return None
