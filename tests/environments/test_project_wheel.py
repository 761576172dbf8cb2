import functools
import os
import random
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import uv

from lanes.environments import build_inputs
from lanes.environments.project_wheel import BuildFailed, build_wheel
from lanes.injected.build_lock import take_lock
from tests.environments.package_index import BACKEND, Handler, Index, write_app, write_wheel
from tests.support import tool, unavailable, user_environment, wait_until

PYTHON = Path(sys._base_executable)
BACKENDS = {
    "flit": ('"flit_core"', "flit_core.buildapi"),
    "hatchling": ('"hatchling"', "hatchling.build"),
    "setuptools": ('"setuptools"', "setuptools.build_meta"),
    "poetry": ('"poetry-core"', "poetry.core.masonry.api"),
    "uv": ('"uv_build"', "uv_build"),
}


@functools.cache
def other_python():
    """The newest Python on this machine that is newer than 3.10 and is not the one that runs the tests."""
    for minor in range(15, 10, -1):
        installed = sorted(Path.home().glob(f".pyenv/versions/3.{minor}.*/bin/python"))
        for path in filter(None, [*installed, shutil.which(f"python3.{minor}")]):
            if minor != sys.version_info.minor and not subprocess.run([path, "-V"], capture_output=True).returncode:
                return Path(path)
    return unavailable("a second Python is not installed")


class Builds:
    """Each call is a new run, unless it names one. `said` holds what the last call has said."""

    def __init__(self, project):
        self.project = project
        self.variables = {}

    def __call__(self, python=PYTHON, editable=False, fresh=False, run=None, store=None, **variables):
        self.said = []
        env = user_environment(LANES_RUN_ID=run, UV_PYTHON_DOWNLOADS="never", **self.variables | variables)
        options = {"python": python, "editable": editable, "fresh": fresh, "env": env, "say": self.said.append}
        return build_wheel(self.project.root, project=store or self.project.root, uv=[uv.find_uv_bin()], **options)

    def reason(self, **options):
        """Why the next call builds again."""
        self.last = self(**options)
        (sentence,) = self.said
        return sentence.partition(", because ")[2].removesuffix(".")


@pytest.fixture
def build(project):
    return Builds(project)


@pytest.fixture
def index(tmp_path, build):
    index = Index(tmp_path / "index")
    build.variables = {"UV_DEFAULT_INDEX": index.url, "UV_CACHE_DIR": tmp_path / "cache", "UV_HTTP_RETRIES": 0}
    yield index
    index.stop()


def files(wheel):
    with zipfile.ZipFile(wheel.path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_with_backend(project, code="", requires=""):
    """The small backend, which runs `code` when it is imported."""
    write_app(project)
    backend = project.write("backend/backend.py", BACKEND)
    backend.write_text(f"{backend.read_text()}\n{code}\n")
    pyproject = project / "pyproject.toml"
    pyproject.write_text(pyproject.read_text().replace("requires=[]", f"requires=[{requires}]"))


def write_real(project, backend, requires="", rest='version = "1"'):
    requirement, module = BACKENDS[backend]
    system = f'[build-system]\nrequires = [{requirement}, {requires}]\nbuild-backend = "{module}"\n'
    project.write("pyproject.toml", f'{system}[project]\nname = "app"\ndescription = "An app"\n{rest}\n')
    project.write("src/app/__init__.py", "A = 1\n")


def edit_unnoticeably(path, old, new):
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_wheel_is_reused_until_a_file_that_it_was_made_from_changes(project, build):
    write_app(project)
    first = build()
    for leftover in ("tests/test_a.py", "junit.xml", "src/app/__pycache__/a.pyc", ".pytest_cache/v"):
        project.write(leftover, "")
    assert (build(UNRELATED="1"), build.said) == (first, [])

    edit_unnoticeably(project / "src/app/__init__.py", "'a'", "'b'")
    assert build.reason() == "src/app/__init__.py has changed"
    assert files(build.last)["app/__init__.py"] == b"VERSION = 'b'\n"
    added = project.write("src/app/\udcff.txt", "").with_name("new.py")
    added.touch()
    assert build.reason() == "src/app/new.py is new"
    added.unlink()
    assert build.reason() == "src/app/new.py is gone"
    edit_unnoticeably(project / "src/app/__init__.py", "'b'", "'a'")
    assert build().digest == first.digest


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_kept_wheel_always_equals_a_new_one(project, build, backend, tmp_path):
    write_real(project, backend)
    project.write(".gitignore", "ignored*\n")
    project.write("MANIFEST.in", "recursive-include src *.txt\n")
    project.commit()
    names = ["src/app/a.py", "src/app/ignored.py", "src/app/sub/__init__.py", "src/app/data.txt", "LICENSE", "t/a.py"]
    rng = random.Random(f"{backend} {os.environ.get('WHEEL_SEED', 1)}")
    (tmp_path / "new").mkdir()
    for step in range(int(os.environ.get("WHEEL_STEPS", 4))):
        path = project / rng.choice(names)
        action = rng.choice(["edit", "delete", "chmod"]) if path.exists() else "create"
        if action == "create":
            project.write(path, "A = 0\n")
        elif action == "edit":
            edit_unnoticeably(path, path.read_text(), f"A = {step % 10}\n")
        elif action == "chmod":
            path.chmod(path.stat().st_mode ^ 0o111)
        else:
            path.unlink()
        kept = build()
        shutil.rmtree(tmp_path / "new/.nox/.lanes/wheels", ignore_errors=True)
        assert kept.digest == build(store=tmp_path / "new").digest, f"after step {step}: {action} {path}"
    assert build(run="one") == build(run="one", python=other_python())


def test_the_backends_own_module_is_never_run_from_old_bytecode(project, build):
    write_with_backend(project, "import helper\npathlib.Path('version.txt').write_text(helper.VERSION)")
    helper = project.write("backend/helper.py", "VERSION = '1'\n")
    subprocess.run([PYTHON, "-m", "compileall", "-q", helper], check=True)
    assert build() == build()

    edit_unnoticeably(helper, "1", "2")
    assert build().path.name == "app-2-py3-none-any.whl"


def test_files_outside_the_source_folder_and_absent_files_count(project, build):
    code = "import os\nos.path.exists('optional')\nopen('../notice').close()\nos.path.realpath(os.environ['TMPDIR'])"
    write_with_backend(project, code)
    project.write("../notice", "a")
    assert build() == build()
    notice = project.write("../notice", "b").resolve()
    assert build.reason() == f"{notice} has changed"
    project.write("optional", "")
    assert build.reason() == "optional is new"


def test_an_edit_during_the_build_outdates_the_wheel(project, build, tmp_path):
    waiting = f"""
import os, time
def build_wheel(folder, config_settings=None, build=build_wheel):
    name = build(folder)
    pathlib.Path("{tmp_path}/built").touch()
    while not os.path.exists("{tmp_path}/edited"):
        time.sleep(0.01)
    return name
"""
    write_with_backend(project, waiting)
    with ThreadPoolExecutor() as pool:
        pool.submit(build)
        try:
            wait_until((tmp_path / "built").exists)
            project.write("src/app/__init__.py", "late")
        finally:
            (tmp_path / "edited").touch()
    assert build.reason() == "src/app/__init__.py has changed"


def test_variables_count_if_the_build_reads_them_and_are_not_stored(project, build):
    write_with_backend(project, "import os\nos.getenv('FLAVOUR')")
    build.variables = dict.fromkeys(
        name for name in os.environ if name.startswith(("PYTHON", "LANG", "LC_", "LD_", "TZ"))
    )
    plain = build()
    assert build.reason(FLAVOUR="hunter2") == "$FLAVOUR is now set"
    assert build.reason(FLAVOUR="other") == "$FLAVOUR has changed"
    assert build(LANES_JOB="main/other", COVERAGE_FILE="x", OTHER="1") == plain
    assert not any(b"hunter2" in path.read_bytes() for path in project.root.glob(".nox/.lanes/wheels/*/*/record*"))

    write_with_backend(project, "import os\ndict(os.environ)")
    build()
    assert build.reason(OTHER="1") == "$OTHER is now set"


def test_jobs_that_ask_at_once_share_one_build_which_waits_for_the_build_lock(project, build, tmp_path, capfd):
    write_with_backend(project, f"print('built', file=open('{tmp_path}/builds', 'a'))")
    lock = take_lock(str(tmp_path / "lock"))
    with ThreadPoolExecutor(4) as pool:
        pythons = [PYTHON, other_python()] * 2
        calls = [pool.submit(build, python, run="one", LANES_BUILD_LOCK=tmp_path / "lock") for python in pythons]
        try:
            wait_until(lambda: "waiting for another build" in capfd.readouterr().err)
            assert not (tmp_path / "builds").exists()
        finally:
            os.close(lock)
    assert len({call.result() for call in calls}) == 1
    assert (tmp_path / "builds").read_text() == "built\n"


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("import sys\nsys.version_info >= (3, 12)", "version_info"),
        ("from sys import version", "sys.version"),
        ("try:\n    import distutils\nexcept Exception:\n    pass", "import distutils"),
        ("exec('import platform; platform.python_version()')", "python_version"),
    ],
)
def test_a_build_that_may_look_at_its_python_is_not_shared(project, build, code, name):
    write_with_backend(project, code)
    first = build()
    assert f"uses `{name}`" in build.reason(python=other_python())
    assert build() == first != build.last


def test_the_builds_for_two_pythons_do_not_outdate_each_other(project, build):
    setup = """
        import sys, setuptools
        print("built", file=open("builds.log", "a"))
        setuptools.setup(name="app", version="1", py_modules=["app"], install_requires=[f"for{sys.version_info[1]}"])
    """
    project.write("setup.py", setup)
    project.write("app.py", "")
    own, other = build(), build(python=other_python())
    assert f"Requires-Dist: for{sys.version_info.minor}".encode() in files(own)["app-1.dist-info/METADATA"]
    assert own.digest != other.digest
    assert (build(), build(python=other_python())) == (own, other)


def test_a_build_that_starts_a_program_is_reused_only_within_a_run(project, build):
    write_with_backend(project, "import subprocess\nsubprocess.run(['true'])")
    assert build(run="one") == build(run="one")
    project.write("unread", "")
    assert build.reason(run="one") == "unread is new"
    assert build.reason(run="two").startswith("its build runs true")


def test_fresh_builds_once_in_a_run(project, build):
    write_app(project)
    build()
    mark = next(project.root.glob(".nox/.lanes/build-envs/*/venv")).with_name("mark")
    mark.touch()
    assert build.reason(run="one", fresh=True) == "--fresh was given"
    assert build(run="one", fresh=True) == build(run="one") == build.last
    assert not mark.exists()


def test_a_damaged_wheel_or_record_is_built_again(project, build):
    write_app(project)
    first = build()
    first.path.write_bytes(b"")
    assert build.reason() == "the kept wheel was changed"
    next(build.last.path.parent.glob("record*")).write_text("{")
    assert files(build())["app/__init__.py"] == b"VERSION = 'a'\n"


def test_a_new_release_of_a_build_requirement_is_never_missed(project, build, index):
    write_with_backend(project, "import tool\npathlib.Path('version.txt').write_text(tool.VERSION)", '"tool"')
    index.release("tool", "1")
    assert build() == build()

    index.release("tool", "2")
    assert build.reason() == "the build requirement tool is now at 2"
    index.release("tool", "3")
    project.write("src/app/edit.py", "")
    newest = build()
    assert newest.path.name == "app-3-py3-none-any.whl"

    next(project.root.glob(".nox/.lanes/build-envs/*/venv/lib/*/*/tool/__init__.py")).write_text("VERSION = '66'")
    project.write("src/app/edit.py", "#")
    newest = build()
    assert newest.path.name == "app-3-py3-none-any.whl"

    index.stop()
    with pytest.raises(BuildFailed, match="cannot be resolved"):
        build()
    assert build(UV_OFFLINE=1) == newest
    project.write("src/app/edit.py", "##")
    assert files(build(UV_OFFLINE=1))["app/edit.py"] == b"##"


def test_a_failing_index_is_asked_only_once_for_a_kept_build_requirement(project, build, index, monkeypatch):
    write_with_backend(project, requires='"tool"')
    index.release("tool", "1")
    build()
    requests = []

    def fail(handler):
        requests.append(handler.path)
        handler.send_error(503)

    monkeypatch.setattr(Handler, "do_GET", fail)
    with pytest.raises(BuildFailed, match="cannot be resolved"):
        build()
    assert requests == ["/tool/"]


def test_a_local_build_requirement_that_is_replaced_under_its_version_is_noticed(project, build, index, tmp_path):
    write_with_backend(project, "import tool\npathlib.Path('version.txt').write_text(tool.VERSION)", '"tool"')
    build.variables["UV_FIND_LINKS"] = write_wheel(tmp_path / "links", "tool", "1").parent
    assert build() == build()

    write_wheel(tmp_path / "links", "tool", "1", files={"tool.py": "VERSION = '5'"})
    assert build.reason() == "the build requirement tool has changed"
    assert build.last.path.name == "app-5-py3-none-any.whl"


def test_pythons_that_get_different_releases_of_the_backend_do_not_share(project, build, index):
    minor = sys.version_info.minor
    write_with_backend(project, requires=f""""tool", "tool<2; python_version == '3.{minor}'" """)
    index.release("tool", "1")
    index.release("tool", "2")
    build()
    assert build.reason(python=other_python()) == "this Python gets another release of the build requirement tool"


def test_the_requirements_that_the_backend_asks_for_come_and_go(project, build, index):
    asking = """
def get_requires_for_build_wheel(config_settings=None):
    return pathlib.Path("extra.txt").read_text().split()
def build_wheel(folder, config_settings=None, build=build_wheel):
    import tool
    return build(folder)
"""
    write_with_backend(project, asking)
    project.write("extra.txt", "tool")
    index.release("tool", "1")
    assert build() == build()
    index.release("tool", "2")
    assert build.reason() == "the build requirement tool is now at 2"

    project.write("extra.txt", "")
    with pytest.raises(BuildFailed, match="No module named 'tool'"):
        build()


@pytest.mark.parametrize(
    ("pyproject", "message"),
    [
        (None, "neither a pyproject.toml nor a setup.py"),
        ("[build-system", "pyproject.toml cannot be read"),
        ("[build-system]\nrequires = 'flit'", "Expected `array`"),
        ("[build-system]\nrequires = []\nbuild-backend = 'missing'", "No module named 'missing'"),
        ("[build-system]\nrequires = []\nbuild-backend = 'json'", "has no build_wheel hook"),
    ],
)
def test_a_project_that_cannot_be_built_says_why(project, build, pyproject, message):
    if pyproject:
        project.write("pyproject.toml", pyproject)
    with pytest.raises(BuildFailed, match=message):
        build()


def test_an_editable_wheel_outlasts_an_edit_but_not_a_new_requirement(project, build):
    write_real(project, "hatchling")
    first = build(editable=True)
    project.write("src/app/__init__.py", "A = 2\n")
    assert build(editable=True) == first != build()
    assert str(project / "src").encode() in files(first).values()

    write_real(project, "hatchling", rest='version = "1"\ndependencies = ["six"]')
    assert build.reason(editable=True) == "pyproject.toml has changed"


@pytest.mark.parametrize(
    ("backend", "plugin", "settings"),
    [
        ("hatchling", "hatch-vcs", 'hatch.version.source = "vcs"\nhatch.build.hooks.vcs.version-file = "src/app/v.py"'),
        ("setuptools", "setuptools-scm", 'setuptools_scm.version_file = "src/app/v.py"'),
    ],
)
def test_a_version_from_git_follows_the_tags(project, build, monkeypatch, backend, plugin, settings):
    write_real(project, backend, f'"{plugin}"', f'dynamic = ["version"]\n[tool]\n{settings}')
    project.commit()
    project.git("tag", "v1")
    assert build() == build(python=other_python(), UNRELATED="1")

    project.git("tag", "-a", "v2", "-m", "Release")
    assert "git repository" in build.reason()
    assert build.last.path.name.startswith("app-2-")
    assert build(SETUPTOOLS_SCM_PRETEND_VERSION="7").path.name.startswith("app-7-")
    build()
    monkeypatch.setattr(build_inputs, "today", lambda: "tomorrow")
    assert build.reason() == "the date has changed"


def test_setuptools_packs_nothing_from_the_projects_build_folder(project, build):
    project.write("setup.py", "from setuptools import setup\nsetup(name='app', version='1', packages=['app'])")
    project.write("app/__init__.py", "A = 1\n")
    project.write("build/lib/app/deleted.py", "")
    first = build()
    assert "app/deleted.py" not in files(first)
    assert build(python=other_python()) == first

    edit_unnoticeably(project / "app/__init__.py", "1", "2")
    assert files(build())["app/__init__.py"] == b"A = 2\n"

    project.write("setup.py", "open('build/lib/app/made.py', 'w')\n" + (project / "setup.py").read_text())
    with pytest.raises(BuildFailed, match="build/lib"):
        build()


@pytest.mark.parametrize("is_abi3", [False, True])
def test_a_c_extension_follows_its_headers_and_is_shared_only_as_abi3(project, build, is_abi3):
    tool("gcc")
    options = {"bdist_wheel": {"py_limited_api": "cp39"}} if is_abi3 else {}
    extension = f"Extension('app', ['app.c'], py_limited_api={is_abi3})"
    call = f"setup(name='app', version='1', ext_modules=[{extension}], options={options})"
    project.write("setup.py", f"from setuptools import Extension, setup\n{call}\n")
    project.write("tests/conftest.py", "")
    project.write("app.c", '#include "text.h"\nconst char *text = TEXT;\n')
    header = project.write("text.h", '#define TEXT "the first"\n')
    first = build()
    assert (build(python=other_python()) == first) == is_abi3
    project.write("tests/conftest.py", "# edited")
    assert build() == first

    edit_unnoticeably(header, "first", "other")
    assert "a header" in build.reason()
    assert any(b"the other" in content for content in files(build.last).values())


def test_an_extension_that_links_another_library_is_built_in_each_run(project, build):
    tool("gcc")
    extension = "Extension('app', ['app.c'], libraries=['gcc'])"
    project.write("setup.py", f"from setuptools import *\nsetup(name='app', version='1', ext_modules=[{extension}])")
    project.write("app.c", "int one = 1;\n")
    assert build(run="one") == build(run="one")
    assert "may depend on files that Lanes cannot see" in build.reason(run="two")


@pytest.mark.parametrize(
    ("code", "cause"), [("import time\ntime.time()", "may read the clock"), ("import uuid", "may use random numbers")]
)
def test_a_build_that_depends_on_the_clock_or_on_chance_is_repeated_in_each_run(project, build, code, cause):
    write_with_backend(project, code)
    build()
    assert cause in build.reason()
