# ruff: noqa: F821
import functools

import nox

from lanes.environments.leading_installs import leading_installs

TOOLS = ("pytest", "coverage")
INDEX = None


def test_the_installs_at_the_start_are_read_with_the_modules_constants():
    def session_function(s, django):
        """A docstring runs nothing."""
        s.install(*TOOLS, f"django=={django}")
        s.install("-e", ".", *nox.project.dependency_groups({}, "test"))
        s.run("make")
        s.install("./later")

    assert leading_installs(session_function) == [["pytest", "coverage"], ["-e", "."]]


def test_nothing_is_read_after_other_code_or_an_argument_that_could_name_an_index():
    def generates_a_file(session):
        write_version()
        session.install(".")

    def has_variables(session):
        session.install(".", env={"CFLAGS": "-O0"})

    def has_unknown_options(session):
        session.install(*INDEX, ".")

    def shadows_a_constant(session, TOOLS):
        session.install(*TOOLS, ".")

    def has_a_computed_option(session, url):
        session.install(f"--index-url={url}", ".")

    for function in (generates_a_file, has_variables, has_unknown_options, shadows_a_constant, has_a_computed_option):
        assert leading_installs(function) == [], function.__name__


def test_a_decorator_may_run_code_first():
    def plain(session):
        session.install(".")

    @functools.wraps(plain)
    def wrapper(session):
        plain(session)

    assert (leading_installs(plain), leading_installs(wrapper)) == ([["."]], [])
