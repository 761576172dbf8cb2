"""Evaluates the forms of GitHub's expressions that Lanes writes. Anything else is an error."""

import re

STATUS = re.compile(r"always\(\)|cancelled\(\)")
_OPERATORS = {"||": " or ", "&&": " and ", "!": " not ", "!=": "!="}
_FUNCTIONS = {
    "always": lambda: True,
    "cancelled": lambda: False,
    "contains": lambda whole, part: part in whole,
    "format": str.format,
}


def evaluate(expression, context):
    def as_python(found):
        token = found[0]
        return token if token[0] == "'" else _OPERATORS.get(token) or repr(context.get(token, ""))

    code = re.sub(r"'[^']*'|\|\||&&|!=?|[a-z]+(\.[\w*-]+)+", as_python, expression)
    return eval(code.strip(), {"__builtins__": {}} | _FUNCTIONS)


def fill(value, context):
    return re.sub(r"\$\{\{ ((?:'[^']*'|[^'])*?) \}\}", lambda found: str(evaluate(found[1], context)), str(value))


def is_due(part, context, failed):
    """Return whether a job or step runs. Without a status function, its condition also requires that nothing failed."""
    condition = part.get("if", "True").removeprefix("${{").removesuffix("}}")
    return bool(evaluate(condition, context)) and (not failed or bool(STATUS.search(condition)))
