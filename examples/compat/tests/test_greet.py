import os
from importlib.metadata import version

from click.testing import CliRunner
from greet import cli


def test_it_runs_on_the_click_that_the_cell_names():
    assert version("click") == os.environ["MATRIX_CLICK"]


def test_it_greets():
    assert CliRunner().invoke(cli, ["hello", "world"]).output == "Hello, world!\n"


def test_help_without_a_command_is_no_error():
    """Click 8.2.0 changed this exit code from 0 to 2."""
    assert CliRunner().invoke(cli, []).exit_code == 0
