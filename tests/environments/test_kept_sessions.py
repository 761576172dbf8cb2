"""A kept environment must look to each command exactly as a fresh one would."""

import importlib.metadata
import json
import os
import random
import shutil

import pytest

from tests.environments.package_index import write_app, write_wheel
from tests.environments.session_runs import UV, workers_run


def test_an_environment_is_reused_until_a_release_or_a_requirement_changes_it(sessions):
    sessions.installs("one", "two")
    assert sessions.run() == [{"one": "1", "two": "1"}]
    first = sessions.installation("one")
    assert (sessions.file("one").parents[1] / "one-1.dist-info/INSTALLER").read_text().strip() == "uv"
    assert sessions.file("one").is_relative_to(sessions.project / ".nox")

    sessions.run()
    assert (sessions.installation("one"), sessions.notes) == (first, "")

    sessions.index.release("one", "2")
    assert sessions.run() == [{"one": "2", "two": "1"}]
    assert "one went from 1 to 2" in sessions.notes

    sessions.installs("one")
    assert sessions.run() == [{"one": "2"}]
    assert "two is no longer required" in sessions.notes

    sessions.write("look(session)")
    assert sessions.run() == [{}]


def test_each_command_sees_only_what_was_installed_before_it(sessions):
    sessions.index.release("one", "2", files={"one/__init__.py": "VERSION = '2'", "one/new.py": ""})
    sessions.write("""
        look(session)
        session.install("one==1")
        look(session)
        session.install("one==2", "two")
        look(session)
    """)
    expected = [{}, {"one": "1"}, {"one": "2", "two": "1"}]
    assert sessions.run() == expected
    first = sessions.installation("one")
    for _ in range(2):
        assert sessions.run() == expected
        assert (sessions.installation("one"), sessions.notes) == (first, "")


def test_what_a_test_writes_into_the_environment_is_gone_in_the_next_run(sessions):
    sessions.installs("one")
    sessions.run()
    first, module = sessions.installation("one"), sessions.file("one")

    (module.parents[1] / "planted.py").write_text("VERSION = 'planted'")
    (module.parent / "extra.py").write_text("")
    assert sessions.run() == [{"one": "1"}]
    assert not (module.parent / "extra.py").exists()
    assert sessions.installation("one") == first
    assert "planted.py" in sessions.log

    status = module.stat()
    module.write_text("VERSION = 'x'\n")
    os.utime(module, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert module.stat().st_size == status.st_size
    assert sessions.run() == [{"one": "1"}]
    assert "one/__init__.py was changed" in sessions.notes

    (module.parents[1] / "pip/__main__.py").unlink()
    sessions.run()
    assert "its environment was rebuilt, because pip/__main__.py was removed" in sessions.notes


@pytest.mark.parametrize("options", [{}, UV], ids=["default", "uv"])
def test_an_edit_to_the_project_is_installed_and_leaves_its_dependencies_alone(sessions, options):
    project = sessions.project
    sessions.env["UV_DEFAULT_INDEX"] = sessions.index.url
    write_app(project, requires="one")
    sessions.installs(".", **options)
    assert sessions.run() == [{"one": "1", "app": "a"}]
    first = sessions.installation("one")

    project.write("src/app/__init__.py", "VERSION = 'b'\n")
    assert sessions.run() == [{"one": "1", "app": "b"}]

    project.write("src/planted.py", "VERSION = 'new'\n")
    project.write("version.txt", "2")
    assert sessions.run() == [{"one": "1", "app": "b", "planted": "new"}]
    [installed] = importlib.metadata.distributions(name="app", path=[str(sessions.file("app").parents[1])])
    assert installed.version == "2"
    assert json.loads(installed.read_text("direct_url.json"))["url"] == project.root.as_uri()

    (project / "src/planted.py").unlink()
    assert sessions.run() == [{"one": "1", "app": "b"}]
    assert (sessions.installation("one"), sessions.notes) == (first, "")

    project.write("requires.txt", "two")
    assert sessions.run() == [{"two": "1", "app": "b"}]


@pytest.mark.parametrize("line", [".", "-e ."])
def test_a_project_in_a_requirements_file_follows_its_edits(sessions, line):
    write_app(sessions.project, requires="one")
    sessions.project.write("requirements/dev.txt", b"\xef\xbb\xbf-r base.txt\r\n\r\n" + line.encode() + b"\r\n")
    sessions.project.write("requirements/base.txt", "three  # a comment")
    sessions.installs("-r", "requirements/dev.txt")
    assert sessions.run() == [{"one": "1", "three": "1", "app": "a"}]
    first = sessions.installation("one")

    sessions.project.write("src/app/__init__.py", "VERSION = 'bb'\n")
    assert sessions.run() == [{"one": "1", "three": "1", "app": "bb"}]
    assert sessions.installation("one") == first
    assert sessions.file("app").is_relative_to(sessions.project / "src") == (line == "-e .")

    sessions.project.write("requires.txt", "two")
    assert sessions.run() == [{"two": "1", "three": "1", "app": "bb"}]


def test_a_project_that_cannot_be_built_fails_the_session(sessions):
    write_app(sessions.project)
    sessions.installs(".")
    sessions.run()
    sessions.project.write("backend/backend.py", "raise RuntimeError('no wheel today')")
    assert sessions.run(expect=1) == []
    assert "no wheel today" in sessions.log


def test_an_unreachable_index_means_reuse_off_ci_and_failure_on_ci(sessions):
    write_app(sessions.project, requires="one")
    sessions.installs(".")
    sessions.run()
    sessions.index.stop()
    sessions.project.write("src/app/__init__.py", "VERSION = 'b'\n")

    assert sessions.run() == [{"one": "1", "app": "b"}]
    assert "the package index is unreachable" in sessions.notes
    assert sessions.run(expect=1, CI="true") == []

    sessions.installs(".", "two")
    assert sessions.run(expect=1) == []


def test_fresh_rebuilds_the_environment(sessions):
    sessions.installs("one")
    sessions.run()
    first = sessions.installation("one")
    sessions.run("--fresh")
    assert sessions.installation("one") != first


@pytest.mark.parametrize(
    "options", [{"session": "venv_backend='virtualenv'"}, {"top": "nox.options.default_venv_backend = 'virtualenv'"}]
)
def test_a_session_that_names_its_backend_installs_with_pip_and_is_kept(sessions, options):
    sessions.installs("one", **options)
    sessions.run()
    first = sessions.installation("one")
    assert (sessions.file("one").parents[1] / "one-1.dist-info/INSTALLER").read_text().strip() == "pip"
    sessions.run()
    assert sessions.installation("one") == first


def test_what_a_session_installs_with_pip_itself_does_not_stay(sessions):
    sessions.write("session.install('one')\nsession.run('pip', 'install', 'two')\nlook(session)")
    assert sessions.run() == [{"one": "1", "two": "1"}]
    sessions.installs("one")
    assert sessions.run() == [{"one": "1"}]


def test_an_option_that_only_pip_has_is_left_to_pip(sessions):
    sessions.installs("--ignore-requires-python", "one")
    assert sessions.run() == [{"one": "1"}]
    assert "because it has the option --ignore-requires-python" in sessions.log


def test_upgrade_leaves_dependencies_alone_as_pip_does(sessions):
    sessions.index.release("one", "2")
    sessions.index.release("two", "2", requires=["one"])
    sessions.write("session.install('one==1', 'two==1')\nsession.install('-U', 'two')\nlook(session)")
    assert sessions.run() == [{"one": "1", "two": "2"}]


def test_pips_config_file_is_followed_and_a_replaced_local_wheel_is_noticed(sessions, tmp_path):
    write_wheel(tmp_path / "wheels", "one", "0.5")
    config = sessions.project.write(
        "pip.conf", f"[install]\nno_index = Yes\nfind-links =\n  {tmp_path}/wheels\n  gone\n"
    )
    sessions.installs("one")
    assert sessions.run(PIP_CONFIG_FILE=config) == [{"one": "0.5"}]
    assert "Nox does this installation" not in sessions.log

    write_wheel(tmp_path / "wheels", "one", "0.5", files={"one/__init__.py": "VERSION = 'rebuilt'"})
    assert sessions.run(PIP_CONFIG_FILE=config) == [{"one": "rebuilt"}]
    assert "the local file of one changed" in sessions.notes


def test_the_users_reuse_setting_is_followed(sessions):
    sessions.installs("one", session="reuse_venv=True")
    sessions.run()
    sessions.index.release("one", "2")
    assert sessions.run() == [{"one": "1"}]
    assert sessions.run("--fresh") == [{"one": "2"}]

    sessions.installs("one", session="reuse_venv=False")
    sessions.run()
    first = sessions.installation("one")
    sessions.run()
    assert sessions.installation("one") != first


def test_a_job_in_a_copy_keeps_its_environment_and_installs_the_patched_project(sessions):
    write_app(sessions.project, requires="one")
    sessions.installs(".")
    sessions.project.jobs("t: {nox: t, patches: [{file: src/app/__init__.py, find: \"'a'\", to: \"'patched'\"}]}")
    sessions.project.commit()
    assert sessions.run() == [{"one": "1", "app": "patched"}]
    first = sessions.installation("one")
    assert sessions.run() == [{"one": "1", "app": "patched"}]
    assert sessions.installation("one") == first


def test_uv_sync_corrects_the_kept_environment(sessions):
    def require(name):
        sessions.project.write("pyproject.toml", f"[project]\nname='p'\nversion='1'\ndependencies=['one', '{name}']")

    sessions.env["UV_DEFAULT_INDEX"] = sessions.index.url
    sync = "session.run_install('uv', 'sync', env={'UV_PROJECT_ENVIRONMENT': session.virtualenv.location})"
    sessions.write(f"look(session)\n{sync}\nlook(session)", **UV)
    require("two")
    assert sessions.run() == [{}, {"one": "1", "two": "1"}]
    first = sessions.installation("one")
    require("three")
    for _ in range(2):
        assert sessions.run() == [{}, {"one": "1", "three": "1"}]
        assert (sessions.installation("one"), sessions.notes) == (first, "")


def test_uv_sync_does_not_take_an_old_build_of_the_project_from_its_cache(sessions):
    write_app(sessions.project)
    pyproject = sessions.project / "pyproject.toml"
    pyproject.write_text(f"{pyproject.read_text()}[project]\nname='app'\nversion='1'\n")
    env = "{'UV_PROJECT_ENVIRONMENT': session.virtualenv.location}"
    sessions.write(f"session.run_install('uv', 'sync', '--no-editable', env={env})\nlook(session)", **UV)
    for version, flags in [("a", []), ("b", []), ("c", ["--fresh"])]:
        sessions.project.write("src/app/__init__.py", f"VERSION = {version!r}\n")
        assert sessions.run(*flags, UV_DEFAULT_INDEX=sessions.index.url) == [{"app": version}]
        assert sessions.notes == ""


def test_workers_share_one_environment_and_go_through_its_steps_together(sessions):
    steps = "session.install('one')\nlook(session)\nsession.run('python', '-m', 'pip', 'install', 'two')\nlook(session)"
    assert workers_run(sessions, steps) == 2 * [{"one": "1"}] + 2 * [{"one": "1", "two": "1"}]
    assert sessions.looks[2] == sessions.looks[3]
    assert sessions.log.count("Successfully installed two-1") == 1


def test_a_session_runs_once_if_pytest_starts_the_workers(sessions):
    body = "session.run('sh', '-c', 'pip install two', external=True)\nlook(session)"
    assert workers_run(sessions, body, mode="pytest") == [{"two": "1"}]


def test_workers_whose_script_installs_have_an_environment_each(sessions):
    workers_run(sessions, "session.run('sh', '-c', 'pip install two', external=True)\nlook(session)")
    assert len({look["two"][2] for look in sessions.looks}) == 2


def test_a_failed_installation_fails_every_worker(sessions):
    sessions.project.write("test_a.py", "def test_a(): pass\n")
    sessions.project.jobs("t: {nox: t, suite: pytest, workers: 2, worker_mode: command}")
    sessions.installs("absent")
    assert sessions.run(expect=1) == []


@pytest.mark.parametrize("seed", range(2))
def test_random_sessions_see_what_a_fresh_environment_would_hold(sessions, seed):
    chance = random.Random(seed)
    sessions.env["UV_DEFAULT_INDEX"] = sessions.index.url
    for name in ("one", "two", "three"):
        sessions.index.release(name, "2", files={f"{name}.py": "VERSION = '2'"})
    steps = [{}, {}, {}]
    for _ in range(6):
        names = chance.sample(["one", "two", "three"], chance.randint(0, 2))
        steps[chance.randrange(3)] = {name: chance.choice("12") for name in names}
        lines, expected, held = [], [], {}
        for step in steps:
            pins = tuple(f"{name}=={version}" for name, version in step.items())
            lines += [f"session.install{pins!r}" if pins else "", "look(session)"]
            held = held | step
            expected.append(held)
        sessions.write("\n".join(lines), **UV)
        assert sessions.run() == expected
        if expected[-1] and chance.random() < 0.4:
            sessions.file(chance.choice(sorted(expected[-1]))).write_text("VERSION = 'damaged'")


def test_an_installation_that_is_resolved_ahead_of_time_misses_no_change(sessions):
    write_app(sessions.project, requires="one")
    sessions.project.write("more.txt", "two")
    sessions.write("""
        session.install("one")
        session.install(".")
        if "REWRITE" in os.environ:
            open("more.txt", "w").write("three")
        session.install("-r", "more.txt")
        look(session)
    """, top="import os")  # fmt: skip
    for _ in range(2):
        assert sessions.run() == [{"one": "1", "app": "a", "two": "1"}]
    assert (sessions.notes, sessions.log.count("The kept packages are up to date")) == ("", 3)

    sessions.index.release("two", "2", requires=["one<2"])
    sessions.project.write("src/app/__init__.py", "VERSION = 'b'\n")
    assert sessions.run() == [{"one": "1", "app": "b", "two": "2"}]

    sessions.index.release("one", "2")  # The first step now takes it, and the last one has to replace it.
    assert sessions.run() == [{"one": "1", "app": "b", "two": "2"}]
    assert sessions.run(REWRITE=1) == [{"one": "2", "app": "b", "three": "1"}]


def test_a_cache_hit_does_not_repeat_the_reason_for_a_rebuild_and_fresh_is_no_hit(sessions):
    sessions.project.jobs("t: {nox: t, cache: true}")
    sessions.installs("one")
    sessions.run()
    sessions.installs("two")
    sessions.run()
    assert "installed again" in sessions.notes
    sessions.run()
    assert sessions.last.outcomes == {"main/t": "cached"}
    assert "installed again" not in sessions.notes
    assert sessions.run("--fresh") == [{"two": "1"}]


def test_an_installations_index_options_also_hold_for_the_projects_build(sessions):
    project = sessions.project
    write_app(project, requires="one")
    project.write("pyproject.toml", (project / "pyproject.toml").read_text().replace("requires=[]", "requires=['two']"))
    check = "import two; assert two.VERSION == '0.5'\n"  # The index has version 1.
    project.write("backend/backend.py", check + (project / "backend/backend.py").read_text())
    for name in ("one", "two"):
        write_wheel(project / "wheels", name, "0.5")
    sessions.installs("--no-index", "-f", "wheels", ".")

    assert sessions.run() == [{"one": "0.5", "app": "a"}]
    assert "Nox does this installation" not in sessions.log


def test_workers_that_take_different_branches_each_get_what_they_ask_for(sessions):
    body = "import os\nsession.install(['one', 'two'][int(os.environ['LANES_' + 'WORKER']) - 1])\nlook(session)"
    looks = workers_run(sessions, body)
    assert {name for look in looks for name in look} == {"one", "two"}


def test_workers_that_export_their_requirements_to_temporary_files_install_once(sessions):
    body = "path = session.create_tmp() + '/r.txt'\nopen(path, 'w').write('one')\nsession.install('-r', path)"
    assert workers_run(sessions, f"{body}\nlook(session)") == 2 * [{"one": "1"}]
    assert "Nox does this installation" not in sessions.log


def test_a_new_password_for_the_index_does_not_rebuild(sessions):
    sessions.installs("one")
    sessions.run(PIP_INDEX_URL=sessions.index.url.replace("://", "://user:first-password@"))
    first = sessions.installation("one")
    sessions.run(PIP_INDEX_URL=sessions.index.url.replace("://", "://user:other-password@"))
    assert sessions.installation("one") == first


def test_a_project_that_the_session_changes_between_two_installations_is_built_again(sessions):
    write_app(sessions.project)
    edit = "open('src/app/__init__.py', 'w').write('VERSION = \"edited\"')"
    sessions.write(f"session.install('.')\nlook(session)\n{edit}\nsession.install('.')\nlook(session)")
    assert sessions.run() == [{"app": "a"}, {"app": "edited"}]


def declare_name(project):
    with open(project / "pyproject.toml", "a") as file:
        file.write('[project]\nname = "app"\nversion = "1"\n')


def test_a_first_run_follows_the_projects_bound_on_a_package_that_the_session_names(sessions):
    sessions.index.release("one", "2")
    write_app(sessions.project, requires="one<2")
    declare_name(sessions.project)
    sessions.installs(".", "one")
    assert sessions.run() == [{"one": "1", "app": "a"}]


@pytest.mark.parametrize("between", [")\nsession.install(", ", "], ids=["two calls", "one call"])
def test_a_project_is_built_after_an_earlier_one_whose_build_generates_its_source(sessions, between):
    write_app(sessions.project)
    wheel = write_wheel(sessions.project / "generator", "generator", "1")
    table = '[build-system]\nrequires=[]\nbuild-backend="backend"\nbackend-path=["."]\n'
    sessions.project.write("generator/pyproject.toml", table)
    backend = f"""
        import pathlib, shutil, time
        def build_wheel(folder, config_settings=None, metadata_directory=None):
            time.sleep(1)
            pathlib.Path("../src/app/__init__.py").write_text(pathlib.Path("template.txt").read_text())
            shutil.copy({wheel.name!r}, folder)
            return {wheel.name!r}
    """
    sessions.project.write("generator/backend.py", backend)
    sessions.write(f"session.install('./generator'{between}'.')\nlook(session)")
    for version in ("first", "second"):
        sessions.project.write("generator/template.txt", f"VERSION = {version!r}")
        assert sessions.run() == [{"app": version}]


def test_a_layer_with_a_damaged_manifest_is_kept_again(sessions):
    sessions.installs("one")
    sessions.run()
    [manifest] = (sessions.project / ".nox").glob("**/0001-0000/manifest")
    manifest.write_text("")
    assert sessions.run() == [{"one": "1"}]
    assert "Nox does this installation" not in sessions.log


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_plugin_that_requires_the_project_does_not_build_its_namesake_on_the_index(sessions, tmp_path, is_declared):
    write_app(sessions.project)
    if is_declared:
        declare_name(sessions.project)
    source = tmp_path / "app-9"
    source.mkdir()
    (source / "pyproject.toml").write_text('[build-system]\nrequires=[]\nbuild-backend="b"\nbackend-path=["."]\n')
    (source / "b.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    shutil.make_archive(sessions.index.folder / "app/app-9", "gztar", tmp_path, "app-9")
    sessions.index.release("two", "2", requires=["app"])
    sessions.installs(".", "two")
    assert sessions.run() == [{"two": "2", "app": "a"}]
    assert not (tmp_path / "ran").exists()
