"""Replaces the placeholders `${{ matrix.NAME }}` and `${{ tests }}` in the config's values."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from lanes.errors import suggest

PLACEHOLDER = re.compile(r"\$\{\{([^{}]*)\}\}")
TESTS = "${{ tests }}"


def matrix_variable(name: str) -> str:
    """Return the environment variable for a matrix name: `py-version` gives MATRIX_PY_VERSION."""
    return "MATRIX_" + re.sub(r"\W", "_", name).upper()


def fill(text: str, cell: Mapping[str, str], escape: Callable[[str], str] = str) -> str:
    """Replace each `${{ matrix.NAME }}` with the cell's value, after passing that value through `escape`.

    `${{ tests }}` stays in the text for `with_tests`. Any other placeholder raises `ValueError`.
    """

    def replacement(match: re.Match[str]) -> str:
        expression = match[1].strip()
        if expression == "tests":
            return TESTS
        name = expression.removeprefix("matrix.")
        if name == expression or name not in cell:
            known = ["tests", *(f"matrix.{name}" for name in cell)]
            raise ValueError(f"{match[0]} has no value here. {suggest(expression, known)}")
        return escape(cell[name])

    return PLACEHOLDER.sub(replacement, text)


def refuse_in_script(text: str) -> None:
    """Raise `ValueError` if shell text has a placeholder, because a value pasted into it could run as a command."""
    if match := PLACEHOLDER.search(text):
        expression = match[1].strip()
        variable = "LANES_TESTS_FILE" if expression == "tests" else matrix_variable(expression.removeprefix("matrix."))
        raise ValueError(f'{match[0]} is refused in a shell string. Use "${variable}", or write the command as a list.')


def with_tests(argv: Iterable[str], tests: Sequence[str]) -> list[str]:
    """Return the arguments with `${{ tests }}` replaced by the test ids.

    An argument that is only the placeholder becomes one argument for each test. Inside a longer argument, the ids are
    joined with commas.
    """
    filled: list[str] = []
    for item in argv:
        if item == TESTS:
            filled += tests
        elif TESTS in item:
            filled.append(item.replace(TESTS, ",".join(tests)))
        else:
            filled.append(item)
    return filled
