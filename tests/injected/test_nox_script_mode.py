"""Noxfiles with a `# /// script` block, for which Nox starts itself again in another environment."""

import sysconfig

from tests.environments.package_index import write_wheel

NOXFILE = """
    # /// script
    # dependencies = ["nox", "only_here"]
    # ///
    import sys
    import lanes, nox, only_here

    @lanes.job(suite="pytest")
    @nox.session(python=False)
    @nox.parametrize("v", ["3.1", "3.10"], ids=["3.1", "3.10"])
    def tests(session, v):
        print(v, only_here.VERSION, sys.prefix, file=open("ran", "a"))
        session.run(sys.executable, "-m", "pytest", env={"PYTHONPATH": "src"})
        session.notify("report")

    @nox.session(python=False)
    def report(session):
        print("report", file=open("ran", "a"))
    """


def test_it_is_listed_and_run_with_the_hook_in_one_environment(project, tmp_path):
    # This stand-in for Nox's wheel leads to the installed Nox and pytest, so that no package index is needed.
    nox_files = {
        "installed.pth": sysconfig.get_path("purelib"),
        "nox-99.dist-info/entry_points.txt": "[console_scripts]\nnox = nox.__main__:main\n",
    }
    write_wheel(tmp_path / "wheels", "nox", "99", files=nox_files)
    write_wheel(tmp_path / "wheels", "only_here", "7")
    project.write("noxfile.py", NOXFILE)
    project.write("src/thing.py", "")
    project.write("test_thing.py", "import thing\ndef test_it(): ...")
    env = {"UV_FIND_LINKS": tmp_path / "wheels", "UV_OFFLINE": "1", "UV_CACHE_DIR": tmp_path / "cache"}

    run = project.run(expect=0, env=env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})

    assert run.result["tests"]["passed"] == 2
    prefix = project / ".nox/_nox_script_mode"
    assert sorted((project / "ran").read_text().splitlines()) == [f"3.1 7 {prefix}", f"3.10 7 {prefix}", "report"]

    leftover = project.write(".nox/_nox_script_mode/leftover", "")
    project.lanes("plan", "--fresh", expect=0, env=env)
    assert leftover.exists()
    project.run("main/report", "--fresh", expect=0, env=env)
    assert not leftover.exists()


def test_a_package_that_cannot_be_installed_stops_the_plan_without_a_traceback(project, tmp_path):
    project.write("noxfile.py", NOXFILE)
    output = project.lanes("plan", expect=2, env={"UV_OFFLINE": "1", "UV_CACHE_DIR": tmp_path / "cache"}).output
    assert "block could not be installed" in output
    assert "Traceback" not in output
