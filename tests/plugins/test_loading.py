import sys
import tomllib

import pytest

from lanes.plugins import BUILTINS, find_plugin
from tests.support import REPOSITORY

NAMED = "'acme' (from acme-tools 2.5)"
PLAIN = "a: {run: touch ran}"
FIRST = "first: {run: touch ran}\n"

# Each way to name the plugin "acme": its group, the jobs, the top of the config, and the flags.
USES = {
    "suite": ("runners", FIRST + "a: {run: [x], suite: acme}", "", []),
    "runner": ("runners", FIRST + "a: {run: [x], suite: s}", "suites: {s: {runner: acme}}", []),
    "reporters": ("reporters", PLAIN, "reporters: [acme]", []),
    "flag": ("reporters", PLAIN, "", ["--reporter", "acme"]),
    "publish": ("publishers", PLAIN, "publish: 'acme://bucket'", []),
    "agent": ("agents", FIRST + "a: {agent: {vendor: acme, prompt: Go}, assertions: rules}", "", []),
}


def refused(project, use, env):
    """Run a project that names the plugin, check that no job started, and return the message."""
    _, jobs, top, flags = USES[use]
    project.jobs(jobs, top=top)
    message = project.run(*flags, env=env, expect=2).stderr
    assert not (project / "ran").exists()
    assert "Traceback" not in message
    return message


def test_the_built_in_table_equals_the_entry_points():
    declared = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["entry-points"]
    assert declared == {f"lanes.{kind}s": targets for kind, targets in BUILTINS.items()}
    for kind, targets in BUILTINS.items():
        for name, target in targets.items():
            assert find_plugin(kind, name).load().__name__ == target.partition(":")[2]


def test_a_run_that_names_only_built_ins_does_not_search_for_plugins(project):
    project.write("test_a.py", "def test_a(): pass")
    project.jobs(
        """
        a: {run: [python, -m, pytest], suite: pytest}
        b: {agent: {vendor: claude, prompt: Go}, assertions: rules, opt_in: true}
        """,
        top="reporters: [teamcity]\npublish: published",
    )
    run = project.run(expect=0, program=(sys.executable, "-X", "importtime", "-m", "lanes"))
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert {"lanes.plugins", "lanes.publish.upload"} <= imported
    assert "importlib.metadata" not in imported
    assert "##teamcity[" in run.stdout


@pytest.mark.parametrize("use", USES)
def test_an_unknown_name_is_refused_with_the_installed_choices(project, install, use):
    message = refused(project, use, install(USES[use][0], "", name="other"))
    assert "'acme'" in message
    assert "other" in message


@pytest.mark.parametrize("use", USES)
def test_a_plugin_that_exits_at_import_is_named_before_any_job_starts(project, install, use):
    message = refused(project, use, install(USES[use][0], "sys.exit(0)"))
    assert f"{NAMED} failed in its import: it called sys.exit(0)" in message


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("import not_there", "No module named 'not_there'"),
        ("", "has no attribute 'Plugin'"),
        ("Plugin = 3", "neither a class nor a function"),
        ("def Plugin(options): return 3", "has no method 'handle'"),
        ("def Plugin(): pass", "failed in its constructor: TypeError"),
    ],
)
def test_an_entry_point_of_the_wrong_kind_is_named(project, install, source, says):
    message = refused(project, "flag", install("reporters", source))
    assert NAMED in message
    assert says in message


def test_two_packages_cannot_share_a_name(project, install):
    install("reporters", "", package="rival", version="1")
    assert "claimed by acme-tools 2.5 and rival 1" in refused(project, "flag", install("reporters", ""))


def test_a_plugin_cannot_replace_a_built_in(project, install):
    project.jobs(PLAIN)
    env = install("reporters", "sys.exit(9)", name="terminal")
    assert "passed" in project.run("--reporter", "terminal", env=env, expect=0).stdout
