import subprocess
import sys
from pathlib import Path

import pytest

from tests.pythons import OWN, SHOW_VERSION, other_python
from tests.support import tool


def versions(run, job_id):
    return [line.split()[1] for line in run.log(job_id).splitlines() if line.startswith("version ")]


@pytest.mark.parametrize("workspace", ["checkout", "copy", "sandbox"])
def test_python_means_the_jobs_interpreter_in_its_command_and_its_hooks(new_project, workspace):
    other, _ = other_python()
    project = new_project("it's a project")
    project.jobs(f"""
        a:
          python: [{OWN}, {other}]
          workspace: {workspace}
          env: {{SHOW: "{SHOW_VERSION}"}}
          setup: python3 -c "$SHOW"
          run: [python, -c, "{SHOW_VERSION}"]
          check: uv run --no-project --offline python -c "$SHOW"
          teardown: python$MATRIX_PYTHON -c "$SHOW"; echo "$PATH"
        """)
    run = project.run(expect=0)
    for version in (OWN, other):
        assert versions(run, f"main/a[python={version}]") == [version] * 4
    if workspace == "sandbox":
        assert str(project.root) not in run.log(f"main/a[python={other}]")


def test_a_bare_pytest_or_pip_never_runs_on_another_python(project):
    _, interpreter = other_python()
    subprocess.run([interpreter.executable, "-m", "venv", "--without-pip", project / "empty"], check=True)
    project.write("test_a.py", "def test_a(): pass")
    project.jobs(f"""
        own: {{python: {OWN}, run: pytest test_a.py}}
        pytest: {{python: empty/bin/python, run: pytest test_a.py}}
        pip: {{python: empty/bin/python, run: pip --version}}
        active: {{python: empty/bin/python, run: 'test -z "$VIRTUAL_ENV"'}}
        """)
    run = project.run(expect=1, env={"VIRTUAL_ENV": sys.prefix})
    assert list(run.outcomes.values()) == ["passed", "failed", "failed", "passed"]
    for name in ("pytest", "pip"):
        assert f"{name} cannot run on this job's Python, {project / 'empty/bin/python'}" in run.log(f"main/{name}")


def test_uv_pip_installs_into_the_jobs_environment_and_not_into_its_interpreter(project):
    installed = Path(other_python()[1].executable).resolve()
    project.jobs(f"a: {{python: {installed}, run: uv venv --offline && uv pip list --offline -v}}")
    log = project.run(expect=0).log("main/a")
    assert f"interpreter at: {installed}" in log
    assert "environment at: .venv" in log


def test_a_python_behind_a_dead_shim_is_found_in_its_version_manager(project):
    other, interpreter = other_python()
    shim = project.write(f"../pyenv/shims/python{other}", "#!/bin/sh\nexit 127", executable=True)
    installed = project / f"../pyenv/versions/{other}.0/bin/python{other}"
    installed.parent.mkdir(parents=True)
    installed.symlink_to(Path(interpreter.executable).resolve())
    project.write("noxfile.py", f"import nox\n@nox.session(python='{other}', venv_backend='venv')\ndef b(s): pass")
    project.jobs(f'a: {{python: {other}, run: [python, -c, "{SHOW_VERSION}"]}}\nb: {{nox: b}}')
    run = project.run("--python", "available", expect=0, env={"PATH": f"{shim.parent}:{Path(tool('sh')).parent}"})
    assert run.outcomes == {"main/a": "passed", "main/b": "passed"}
    assert versions(run, "main/a") == [other]


def test_a_path_without_an_interpreter_stops_the_run_in_the_preflight(project):
    project.write("bin/python", "#!/bin/sh\necho no Python", executable=True)
    project.jobs("a: {python: bin/python, run: touch ran}\nb: {python: 3.99, run: x, opt_in: true}")
    assert "1 problem:\n  bin/python, for main/a: there is no working Python" in project.run(expect=2).stderr
    assert not (project / "ran").exists()


def test_the_key_gives_its_python_to_a_session_that_names_none(project):
    other, _ = other_python()
    project.write(
        "noxfile.py",
        f"""
        import lanes, nox

        @lanes.job(python=["{OWN}", "{other}"])
        @nox.session
        def a(session):
            session.run("python", "-c", "{SHOW_VERSION}")
        """,
    )
    run = project.run(expect=0)
    assert [versions(run, job_id) for job_id in run.outcomes] == [[OWN], [other]]


def test_a_cached_pass_depends_on_the_packages_of_the_jobs_python(project):
    _, interpreter = other_python()
    venv = project.root.with_name("elsewhere")
    subprocess.run([interpreter.executable, "-m", "venv", "--without-pip", venv], check=True)
    [site] = venv.glob("lib/*/site-packages")
    (site / "dep.py").write_text("")
    project.jobs(f"a: {{python: {venv}/bin/python, run: [python, -Bc, import dep], cache: true}}")
    project.run(expect=0)
    assert project.run(expect=0).outcomes == {"main/a": "cached"}
    (site / "dep.py").write_text("raise SystemExit(1)")
    assert project.run(expect=1).outcomes == {"main/a": "failed"}
