from lanes.plan.sharing.python_source import commands_in_python

NOXFILE = """
nox.needs_version = ">=2025.02.09"
if importlib.metadata.version("nox") > OLD:
    nox.options.allow_parallel = True

def tests(session):
    parser = argparse.ArgumentParser(prog="nox -s tests --")
    groups = nox.project.load_toml("pyproject.toml")
    session.run("pytest")
"""


def test_text_about_noxs_version_usage_and_settings_is_no_command():
    commands = commands_in_python(NOXFILE, ("tests",))
    assert "pytest" in commands.splitlines()
    assert "nox" not in commands
    assert "pyproject.toml" not in commands
    assert ">" not in commands


def test_a_path_below_the_current_folder_keeps_its_name():
    source = 'session.run("pytest", env={"COVERAGE_FILE": str(Path.cwd() / f".coverage.{session.python}")})'
    assert "COVERAGE_FILE=.coverage.${session.python} pytest" in commands_in_python(source, ()).splitlines()
