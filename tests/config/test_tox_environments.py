import configparser
import random
import subprocess

import pytest

from lanes.config.tox_environments import find_environments, python_of
from lanes.errors import UsageError
from tests.support import tool, user_environment

INI = """
[tox]
toxworkdir = {toxinidir}/build/tox
envlist =
    py3{10-12}-{plain, cov}  # a comment
    pypy310, lint
[shared]
commands = python -m tool
[testenv]
commands =
    !cov: pytest {posargs:tests}
    cov,lint: coverage run \\
        -m pytest
    pypy310: python long.py \\
        never: --cov \\
        --last
    py3{11,12}-!cov: python extra.py {envname}
depends =
    cov: clean
[testenv:{lint,clean}]
basepython = python3.12
envdir = {toxworkdir}/tools
commands =
    {[shared]commands} --fix
    lint: {[testenv]commands}
[testenv:report]
base = lint
depends = py3{10,11}-cov, lint
"""
TOML = """
env_list = [{product = [{prefix = "py3", start = 10, stop = 11}, ["a", "b"]], exclude = ["py310-b"]}, "lint"]
[env_run_base]
set_env.DATA = {replace = "env", name = "UNSET", default = "data.{env_name}"}
commands = [["pytest", {replace = "posargs", default = ["tests", "-q"], extend = true}]]
[env.lint]
base_python = ["3.12"]
depends = ["py311-a"]
commands = [["ruff"], {replace = "ref", of = ["env_run_base", "commands"], extend = true}]
[env_base.db]
factors = ["pg", "lite"]
commands = [["python", "db.py", {replace = "env", name = "UNSET", default = "{env_name}"}]]
"""


def ask_tox(project, *arguments):
    command = [tool("tox"), *arguments, "--colored=no"]
    return subprocess.check_output(command, cwd=project.root, env=user_environment(), text=True)


@pytest.mark.parametrize(
    ("name", "text"),
    [("tox.ini", INI), ("tox.toml", TOML), ("pyproject.toml", f"[tool.tox]\nlegacy_tox_ini = '''{INI}'''")],
    ids=["ini", "toml", "legacy"],
)
def test_it_reads_what_tox_reads(project, name, text):
    project.write(name, text)
    environments = find_environments(project.root)
    assert environments.default_names() == ask_tox(project, "list", "-d", "--no-desc").split()
    names = environments.default_names() + environments.other_names()
    expected = configparser.ConfigParser(interpolation=None)
    keys = ["commands", "depends", "env_dir", "set_env"]
    expected.read_string(ask_tox(project, "config", "-e", ",".join(names), "-k", *keys))
    for name in names:
        section = expected[f"testenv:{name}"]
        assert " ".join(environments.commands(name)).split() == section["commands"].split()
        assert environments.depends(name) == section["depends"].split()
        assert str(environments.folder(name)) == section["env_dir"]
        for line in environments.setting(name, "set_env"):
            assert environments.substitute(line, name).replace(" = ", "=") in section["set_env"].split()


@pytest.mark.parametrize(
    ("name", "python"),
    [
        ("py312", "3.12"),
        ("py39-django4.2", "3.9"),
        ("cov-py3.14t", "3.14t"),
        ("3.12", "3.12"),
        ("pypy311", "pypy3.11"),
        ("pypy-3.10-lint", "pypy3.10"),
        ("pypy3", "pypy3"),
        ("django-3.2.25", None),
        ("py", None),
        ("named", "3.10"),
        ("pypy_named", "pypy3.9"),
        ("from_file", "3.13"),
        ("either", None),
        ("variable", None),
        ("path", None),
    ],
)
def test_the_python_of_an_environment(project, name, python):
    ini = """
        [testenv]
        base_python =
            named: python3.10
            pypy_named: pypy3.9
            either: 3.11, 3.12
            variable: {env:PYTHON:python3.9}
            path: /opt/3.11/bin/python
        base_python_file =
            from_file: .python-version
        """
    project.write("tox.ini", b"\xef\xbb\xbf" + project.write("tox.ini", ini).read_bytes().replace(b"\n", b"\r\n"))
    project.write(".python-version", "# pinned\n3.13\n")
    assert python_of(project / "below", name) == python


def test_a_damaged_config_gives_an_answer_or_a_clear_error(tmp_path):
    generator = random.Random(1)
    values = ["1", "true", '"x"', "[]", "[1]", "[[]]", "{}", "[{}]", '{replace = "ref"}', "[{product = 1}]"]
    answers = 0
    for number in range(400):
        name, text = generator.choice([("tox.ini", INI), ("tox.toml", TOML)])
        lines = text.splitlines()
        index = generator.randrange(len(lines))
        key = generator.choice([lines[index].partition("=")[0], "env", "env_base", "base", "env_run_base"])
        lines[index] = generator.choice([f"{key} = {generator.choice(values)}", lines[index][:-1], ""])
        folder = tmp_path / str(number)
        folder.mkdir()
        (folder / name).write_text("\n".join(lines))
        try:
            environments = find_environments(folder)
            for environment in environments.default_names() + environments.other_names():
                environments.commands(environment)
                environments.python(environment)
                environments.depends(environment)
            answers += 1
        except UsageError as error:
            assert name in str(error)  # noqa: PT017
    assert answers > 100
