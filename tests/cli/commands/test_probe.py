import json

import pytest

from tests.support import tool
from tests.trajectory.suite import server


def test_it_lists_every_page_of_tools(project):
    assert (
        project.lanes("probe", "--server", server(), expect=0).stdout == "echo(text?: string)\n    Says it.\nfail()\n"
    )


def test_it_shows_a_real_reply_as_json_paths(project):
    call = ("--call", "get_current_time", "--args", '{"timezone": "UTC"}')
    assert '$.timezone: "UTC"' in project.lanes("probe", "--server", tool("mcp-server-time"), *call, expect=0).stdout


def test_an_error_result_is_shown_and_is_exit_1(project):
    command = project.lanes("probe", "--server", server(), "--call", "fail", "--json", expect=1)
    assert json.loads(command.stdout) == {"content": [{"type": "text", "text": "it broke"}], "isError": True}


@pytest.mark.parametrize(
    "arguments",
    [
        ("--server", "'"),
        ("--url", "x"),
        ("--server", "x", "--call", "a", "--args", "["),
        ("--server", "x", "--header", "A: b"),
    ],
)
def test_bad_usage(project, arguments):
    assert project.lanes("probe", *arguments, expect=2).stderr.startswith("lanes: ")
