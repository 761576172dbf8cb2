"""Sessions whose result under plain Nox depends on a detail that a kept environment could get wrong."""

import os
import shutil
import tarfile

import pytest

from tests.environments.package_index import write_app
from tests.environments.session_runs import UV, workers_run


def test_log_false_keeps_the_arguments_out_of_the_log(sessions):
    url = sessions.index.url.replace("//", "//me:hunter2@")
    sessions.write(f"session.install('-i', {url!r}, 'one', log=False)\nlook(session)")
    assert sessions.run() == [{"one": "1"}]
    assert "hunter2" not in sessions.log
    kept = [path for path in (sessions.project / ".nox").rglob("*") if path.is_file() and not path.is_symlink()]
    assert [path for path in kept if b"hunter2" in path.read_bytes()] == []


def test_an_upgraded_module_of_the_same_size_and_second_does_not_get_the_old_bytecode(sessions):
    sessions.index.release("one", "2")
    sessions.write("session.install('one==1')\nlook(session)\nsession.install('one==2')\nlook(session)")
    sessions.run()
    for module in (sessions.project / ".nox").rglob("one/__init__.py"):
        os.utime(module, (1e9, 1e9))
    for _ in range(2):
        assert sessions.run(PYTHONDONTWRITEBYTECODE=None) == [{"one": "1"}, {"one": "2"}]


def test_a_release_that_replaces_the_project_shows_none_of_its_edits(sessions):
    write_app(sessions.project)
    sessions.index.release("app", "0.9", files={"app/__init__.py": "VERSION = 'a'\n"})
    sessions.write("session.install('.')\nsession.install('app==0.9')\nlook(session)")
    assert sessions.run() == [{"app": "a"}]
    sessions.project.write("src/app/__init__.py", "VERSION = 'b'\n")
    assert sessions.run() == [{"app": "a"}]
    sessions.project.write("src/planted.py", "VERSION = 'new'\n")
    assert sessions.run() == [{"app": "a"}]


def test_a_file_that_two_packages_share_stays_when_the_first_is_dropped(sessions):
    for name in ("source", "binary"):
        sessions.index.release(name, "1", files={"planted.py": "VERSION = 'shared'"})
    for first in ("source", "one"):
        sessions.write(f"session.install({first!r})\nsession.install('binary')\nlook(session)")
        assert sessions.run()[0]["planted"] == "shared"


def test_a_folder_that_was_linked_into_the_environment_is_left_alone(sessions, tmp_path):
    sessions.index.release("one", "2")
    sessions.write("session.install('one==1')\nsession.install('one==2')\nlook(session)")
    sessions.run()
    package, own = sessions.file("one").parent, tmp_path / "own"
    shutil.move(package, own)
    package.symlink_to(own)
    (own / "__init__.py").write_text("VERSION = 'my work'")
    assert sessions.run() == [{"one": "2"}]
    assert (own / "__init__.py").read_text() == "VERSION = 'my work'"


def test_a_new_source_package_is_installed_without_the_index(sessions):
    def pack():
        with tarfile.open(sessions.project / "app-1.tar.gz", "w:gz") as archive:
            for name in ("backend", "src", "pyproject.toml", "version.txt", "requires.txt"):
                archive.add(sessions.project / name, f"app-1/{name}")

    write_app(sessions.project, requires="one")
    sessions.installs("./app-1.tar.gz")
    pack()
    assert sessions.run() == [{"one": "1", "app": "a"}]
    sessions.index.stop()
    sessions.project.write("src/app/__init__.py", "VERSION = 'b'\n")
    pack()
    assert sessions.run() == [{"one": "1", "app": "b"}]


def test_system_site_packages_are_left_to_pip(sessions):
    sessions.installs("one", session="venv_params=['--system-site-packages']")
    sessions.run()
    assert (sessions.file("one").parents[1] / "one-1.dist-info/INSTALLER").read_text().strip() == "pip"


def test_seed_packages_from_the_index_follow_its_releases(sessions):
    sessions.env["UV_DEFAULT_INDEX"] = sessions.index.url
    for name in ("setuptools", "wheel"):
        sessions.index.release(name, "1")
    sessions.write("look(session)", session="venv_backend='uv', venv_params=['--seed']")
    for version in "12":
        sessions.index.release("pip", version, files={"planted.py": f"VERSION = {version!r}"})
        assert sessions.run(UV_NO_CACHE="1") == [{"planted": version}]


def test_sessions_share_the_cache_dir(sessions):
    first = "@nox.session\ndef fetch(session):\n    (session.cache_dir / 'data').write_text('x')"
    sessions.write("assert (session.cache_dir / 'data').exists()", session="requires=['fetch']", top=first)
    sessions.project.jobs("fetch: {nox: fetch}\nt: {nox: t}")
    sessions.run()


def test_each_worker_gets_what_is_installed_into_its_own_folder(sessions):
    body = "tmp = session.create_tmp()\nsession.install('--target', tmp, 'one')\nsession.env['PYTHONPATH'] = tmp"
    assert workers_run(sessions, f"{body}\nlook(session)") == 2 * [{"one": "1"}]


def test_an_upper_bound_on_python_holds_as_it_does_for_pip(sessions):
    sessions.index.release("one", "2", requires=["two\nRequires-Python: <3.5"])
    sessions.installs("one")
    assert sessions.run() == [{"one": "1"}]


def test_a_project_for_older_pythons_is_refused(sessions):
    write_app(sessions.project)
    backend = sessions.project / "backend/backend.py"
    backend.write_text(backend.read_text().replace("Name: app", "Name: app\\nRequires-Python: <3.5"))
    sessions.installs(".")
    assert sessions.run(expect=1) == []


def build_version_from(sessions, expression):
    write_app(sessions.project)
    backend = sessions.project / "backend/backend.py"
    text = backend.read_text().replace("import pathlib", "import os, pathlib")
    backend.write_text(text.replace("path.read_text() for", f"'VERSION = %r' % ({expression},) for"))


@pytest.mark.parametrize("name", ["COVERAGE_DISABLE_EXTENSION", "UV_DYNAMIC_VERSIONING_BYPASS"])
def test_the_build_gets_the_projects_own_variables(sessions, name):
    build_version_from(sessions, f"os.environ.get({name!r})")
    sessions.installs(".")
    for value in "12":
        assert sessions.run(**{name: value}) == [{"app": value}]


def test_the_build_may_read_a_file_in_the_sessions_temporary_folder(sessions):
    build_version_from(sessions, "open(os.environ['FILE']).read()")
    sessions.write("""
        file = session.env["FILE"] = os.path.abspath(session.create_tmp() + "/file")
        pathlib.Path(file).write_text(os.environ["VALUE"])
        session.install(".")
        look(session)
    """, top="import os, pathlib")  # fmt: skip
    for value in "12":
        assert sessions.run(VALUE=value) == [{"app": value}]


def test_uvs_build_settings_reach_the_build(sessions):
    build_version_from(sessions, "(config_settings or {}).get('mode')")
    with (sessions.project / "pyproject.toml").open("a") as file:
        file.write("[tool.uv]\nconfig-settings = {mode = 'debug'}\n")
    sessions.installs(".", **UV)
    assert sessions.run() == [{"app": "debug"}]
