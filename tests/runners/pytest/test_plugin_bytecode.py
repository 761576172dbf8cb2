import subprocess
import sys

from lanes.runners.pytest.plugin_bytecode import PluginBytecode
from tests.runners.support import configure, passing, pytest_job, write_tests
from tests.support import user_environment

WRITES_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}


def test_a_later_run_compiles_no_module_of_the_plugin(project):
    write_tests(project, "test_it.py", passing("a"))
    configure(project, {"main": {"unit": pytest_job(env={"PYTHONVERBOSE": "1", **WRITES_BYTECODE})}})

    def compiled():
        lines = project.run(expect=0).log("main/unit").splitlines()
        return [line for line in lines if line.startswith("# created") and "lanes_injected" in line]

    assert compiled()
    assert not compiled()


def test_the_bytecode_of_other_source_is_not_used(tmp_path):
    for release in ("1", "2"):
        package = tmp_path / release
        package.mkdir()
        (package / "module.py").write_text(f"print({release})")
        bytecode = PluginBytecode(package, tmp_path / "store")
        bytecode.restore()
        command = [sys.executable, "-c", "import module"]
        output = subprocess.check_output(command, cwd=package, env=user_environment(**WRITES_BYTECODE), text=True)
        bytecode.save()
        assert (output.strip(), len(list((tmp_path / "store").iterdir()))) == (release, 1)
