"""`${{ matrix.NAME }}` and `${{ tests }}`."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from lanes.errors import suggest

PLACEHOLDER = re.compile(r"\$\{\{([^{}]*)\}\}")
TESTS = "${{ tests }}"


def matrix_variable(name: str) -> str:
    return "MATRIX_" + re.sub(r"\W", "_", name).upper()


def fill(text: str, cell: Mapping[str, str], escape: Callable[[str], str] = str) -> str:
    """Puts in the cell's values, and leaves `${{ tests }}` for `with_tests`. Raises `ValueError`."""

    def value(match: re.Match[str]) -> str:
        if (typed := match[1].strip()) == "tests":
            return TESTS
        name = typed.removeprefix("matrix.")
        if name == typed or name not in cell:
            known = ["tests", *(f"matrix.{name}" for name in cell)]
            raise ValueError(f"{match[0]} has no value here. {suggest(typed, known)}")
        return escape(cell[name])

    return PLACEHOLDER.sub(value, text)


def refuse_in_script(text: str) -> None:
    """A value pasted into shell text could run as a command."""
    if match := PLACEHOLDER.search(text):
        typed = match[1].strip()
        variable = "LANES_TESTS_FILE" if typed == "tests" else matrix_variable(typed.removeprefix("matrix."))
        raise ValueError(f'{match[0]} is refused in a shell string. Use "${variable}", or write the command as a list.')


def with_tests(argv: Iterable[str], tests: Sequence[str]) -> list[str]:
    """One argument for each test where the placeholder stands alone; comma-joined inside a longer argument."""
    filled: list[str] = []
    for item in argv:
        filled += tests if item == TESTS else [item.replace(TESTS, ",".join(tests)) if TESTS in item else item]
    return filled
