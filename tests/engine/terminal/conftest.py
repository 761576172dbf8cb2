import pytest

from tests.terminal_support import Terminal


@pytest.fixture
def terminal(project):
    """Starts `lanes ARGUMENTS` in a new terminal."""
    terminals = []

    def start(*args, **options):
        terminals.append(Terminal(project, *args, **options))
        return terminals[-1]

    yield start
    for opened in terminals:
        opened.close()
