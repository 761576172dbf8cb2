"""Which files count for an observed job. Each run has several jobs, of which a change must rerun only some."""

import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from tests.cache.support import notes, rerun, warm
from tests.support import Project, tool, wait_until

pytestmark = pytest.mark.usefixtures("observable")

CACHED = "defaults: {cache: true}"


def misses(run):
    """Return the cause of each job's miss."""
    causes = {}
    for job in run.result["jobs"]:
        if job["outcome"] != "cached":
            causes[job["name"]] = "\n".join(job["notes"]).removeprefix("cache miss: ")
    return causes


def scripts(project, **scripts_by_job):
    """Give each job a script outside the repository, where Lanes does not search it for the names of files."""
    for job, script in scripts_by_job.items():
        project.write(f"../scripts/{job}", script)
    project.jobs("".join(f"{job}: {{run: [sh, -e, ../scripts/{job}]}}\n" for job in scripts_by_job), top=CACHED)


def clone_with_cache(project, folder):
    project.git("clone", "-q", ".", folder)
    shutil.copytree(project / ".lanes/verdicts", folder / ".lanes/verdicts")
    return Project(folder)


def test_each_kind_of_use_counts_and_nothing_else(bare):
    bare.write(".gitignore", "ignored/")
    for name in ("read/a", "looked/a", "listed/a", "linked/a", "linked/b", "ignored/a", "../outside/a", "via/a", "x"):
        bare.write(name, "1")
    for name in ("executed/tool", "../outside/tool"):
        bare.write(name, "#!/bin/sh\n", executable=True)
    (bare / "linked/current").symlink_to("a")
    scripts(
        bare,
        read="cat read/a",
        looked="test -e looked/a",
        absent="test ! -e absent/deep/a",
        listed="ls listed",
        linked="cat linked/current",
        executed="executed/tool",
        ignored="cat ignored/a",
        outside="cat ../outside/a",
        program=f"{bare.root.parent}/outside/tool",
        detour='ln -s "$PWD/via" "$TMPDIR/link"; cat "$TMPDIR/link/a"; rm "$TMPDIR/link"',
    )
    bare.commit()
    warm(bare)
    for name in ("x", "new", "read/new", "listed/a", "linked/b", "ignored/b", "absent/deep/b", "../outside/b"):
        bare.write(name, "1" if name == "linked/b" else "2")
    assert misses(bare.run(expect=0)) == {}

    for name in ("read/a", "looked/a", "absent/deep/a", "listed/b", "ignored/a", "../outside/a", "via/a"):
        bare.write(name, "2")
    for name in ("executed/tool", "../outside/tool"):
        bare.write(name, "#!/bin/sh\n:\n")
    (bare / "linked/current").unlink()
    (bare / "linked/current").symlink_to("b")
    assert misses(bare.run(expect=1)) == {
        "read": "read/a changed",
        "looked": "looked/a changed",
        "absent": "absent/deep/a is new",
        "listed": "listed/b is new",
        "linked": "linked/current changed",
        "executed": "executed/tool changed",
        "ignored": "ignored/a changed",
        "outside": "../outside/a changed",
        "program": f"{bare.root.parent}/outside/tool changed",
        "detour": "via/a changed",
    }


def test_every_command_is_observed_and_what_lanes_reads_for_the_job_counts(bare):
    for name in ("setup", "check", "teardown", "input", "suite/t1", "copied"):
        bare.write(f"files/{name}", "1")
    bare.jobs(
        """
        setup: {setup: [cat files/setup], run: 'true'}
        check: {run: 'true', check: [cat files/check]}
        teardown: {run: 'true', teardown: [cat files/teardown]}
        input: {run: 'true', inputs: files/input}
        copy: {run: 'true', workspace: copy}
        other: {run: 'true'}
        """,
        top=CACHED,
    )
    warm(bare)
    for name in ("setup", "check", "teardown", "input"):
        bare.write(f"files/{name}", "2")
    assert rerun(bare.run(expect=0)) == ["check", "copy", "input", "setup", "teardown"]


def test_an_edit_to_one_package_leaves_the_others_cached_in_any_language(project):
    for name in ("make", "gcc", "node"):
        tool(name)
    jobs = ""
    for name in "ab":
        project.write(f"py/{name}/lib_{name}.py", "VALUE = 1")
        project.write(f"py/{name}/test_{name}.py", f"import lib_{name}\ndef test(): assert lib_{name}.VALUE == 1")
        project.write(f"c/{name}/main.c", '#include "code.h"\nint main() { return CODE; }')
        project.write(f"c/{name}/code.h", "#define CODE 0")
        project.write(f"js/{name}/code.js", "module.exports = 0")
        project.write(f"js/{name}/test.js", "process.exit(require('./code'))")
        project.write(f"nox/{name}/value", "1")
        jobs += f"""
            py-{name}: {{run: [pytest, py/{name}], suite: pytest}}
            c-{name}: {{run: make {name}}}
            js-{name}: {{run: node js/{name}/test.js}}
            nox-{name}: {{nox: read, args: [nox/{name}/value]}}"""
    project.write(
        "Makefile", b"a: c/a/app\n\tc/a/app\nb: c/b/app\n\tc/b/app\n%/app: %/main.c %/code.h\n\tgcc -o $@ $<\n"
    )
    project.write(
        "noxfile.py", "import nox\n@nox.session(python=False)\ndef read(s): assert open(*s.posargs).read() == '1'"
    )
    project.write(".gitignore", "app")
    project.jobs(jobs, top=CACHED)
    project.commit()
    warm(project)
    project.write("py/a/lib_a.py", "VALUE = 2")
    project.write("c/a/code.h", "#define CODE 1")
    project.write("js/a/code.js", "module.exports = 1")
    project.write("nox/a/value", "2")
    outcomes = project.run(expect=1).outcomes
    assert outcomes == {job: "failed" if job.endswith("a") else "cached" for job in outcomes}

    clone = clone_with_cache(project, project.root.with_name("clone"))
    assert set(clone.run("main/*-b", expect=0).outcomes.values()) == {"cached"}


def test_a_module_that_a_forked_nox_has_from_lanes_counts(project):
    project.write("hooks/sitecustomize.py", "import builtins; builtins.VALUE = 1")
    project.write("noxfile.py", "import nox\n@nox.session(python=False)\ndef check(session): assert VALUE == 1")
    project.jobs("a: {nox: check, cache: true}")
    env = {"PYTHONPATH": project / "hooks"}
    project.run(expect=0, env=env)
    project.write("hooks/sitecustomize.py", "import builtins; builtins.VALUE = 22")
    assert notes(project.run(expect=1, env=env)) == "cache miss: hooks/sitecustomize.py changed"


def test_each_branch_keeps_its_pass_although_the_builds_overwrite_each_other(bare):
    bare.write(".gitignore", "out/")
    scripts(bare, a='mkdir -p out; test -e out/app || :; cp "$(cat choice)" out/app; cat out/app')
    for name in ("one", "two"):
        bare.write(name, name)
    outcomes = []
    for choice in ("one", "two", "one", "two"):
        bare.write("choice", choice)
        outcomes.append(bare.run(expect=0).outcomes["main/a"])
    assert outcomes == ["passed", "passed", "cached", "cached"]


def test_an_output_that_the_job_reuses_counts_if_it_was_edited_and_so_do_its_sources(bare):
    bare.write(".gitignore", "made")
    bare.write("source", "good")
    scripts(bare, a="cat other; test -e made || cp source made; grep good made")
    for other in "12":  # The second run does not read the source.
        bare.write("other", other)
        bare.run(expect=0)
    (bare / "made").unlink()
    bare.write("source", "bad")
    assert misses(bare.run(expect=1)) == {"a": "source changed"}
    bare.write("source", "good")
    (bare / "made").unlink()
    assert rerun(bare.run(expect=0)) == []
    (bare / "made").write_text("edited")
    assert misses(bare.run(expect=1)) == {"a": "its output made changed"}
    assert rerun(bare.run(expect=1)) == ["a"]


def test_a_job_that_uses_up_a_file_is_not_cached(bare):
    bare.write(".gitignore", "ticket")
    bare.write("ticket", "")
    scripts(bare, a="cat ticket; rm ticket")
    assert "not cached: ticket changed while the job ran" in notes(bare.run(expect=0))
    bare.run(expect=1)


def test_a_folder_counts_by_its_entries_for_a_tool_that_goes_by_its_time(bare):
    bare.write(".gitignore", "list")
    bare.write("data/a", "")
    bare.write("list", "a")
    bare.write("Makefile", b"check: list\n\t! grep bad list\nlist: $(D)ta\n\tls $< > list\n")
    bare.jobs(f"a: {{run: [{tool('make')}, -r, D=da], cache: true}}")
    warm(bare)
    bare.write("data/bad", "")
    assert misses(bare.run(expect=1)) == {"a": "data/bad is new"}


def test_temporary_files_tool_caches_logs_and_outputs_do_not_count(bare):
    bare.write(".gitignore", "*.log\nbuild/\nreport.txt\ncount")
    bare.write("run.log", "")
    cache = bare.root.parent / "cache"
    scripts(
        bare,
        a=f"""
        ls -l . > "$TMPDIR/listing"; name=$(mktemp -p {bare.root.parent}); cat "$name"; rm "$name"; echo >> count
        mkdir -p build .mypy_cache {cache}; touch build/CACHEDIR.TAG
        for folder in build .mypy_cache {cache}; do echo $$ >> $folder/state; cat $folder/state; done
        """,
    )
    bare.write("lanes.yaml", (bare / "lanes.yaml").read_text() + "      b: {run: 'true', artifacts: report.txt}\n")
    env = {"XDG_CACHE_HOME": cache}
    warm(bare, "main/a", env=env)
    for name in ("run.log", "other.log", "report.txt", "build/state", ".mypy_cache/state", "../cache/state", "count"):
        bare.write(name, "changed")
    assert misses(bare.run("main/a", expect=0, env=env)) == {}


def test_a_program_in_a_build_folder_counts_for_a_job_that_only_runs_it(bare):
    bare.write(".gitignore", "target")
    bare.write("target/CACHEDIR.TAG", "")
    bare.write("target/app", "#!/bin/sh\n", executable=True)
    scripts(bare, a="target/app")
    warm(bare)
    bare.write("target/app", "#!/bin/sh\nexit 1\n")
    assert misses(bare.run(expect=1)) == {"a": "target/app changed"}


def test_the_whole_repository_counts_once_uv_has_a_projects_wheel_in_its_cache(bare):
    backend = """
        import zipfile
        def build_wheel(folder, *_, **__):
            with zipfile.ZipFile(f"{folder}/app-1-py3-none-any.whl", "w") as wheel:
                wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1\\n")
                wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
                wheel.writestr("app-1.dist-info/RECORD", "")
            return "app-1-py3-none-any.whl"
        """
    bare.write("backend.py", backend)
    bare.write(
        "pyproject.toml",
        """
        project = {name = "app", version = "1"}
        build-system = {requires = [], build-backend = "backend", backend-path = ["."]}
        """,
    )
    bare.write(".gitignore", "uv.lock")
    scripts(bare, a=f"UV_PROJECT_ENVIRONMENT=$TMPDIR/venv {tool('uv')} sync --offline --no-editable")
    env = {"UV_CACHE_DIR": bare.root.parent / "cache"}
    bare.run(env=env, expect=0)
    assert "uv may have taken a local project from its cache" in notes(bare.run("--force", env=env, expect=0))


def test_git_counts_by_its_history_wherever_the_job_calls_it(bare):
    bare.write("x", "1")
    scripts(bare, head="git rev-parse HEAD", status="git status", plain="true")
    bare.commit()
    assert "covers the whole repository: it read git's index" in notes(bare.run(expect=0), "main/status")
    bare.write("x", "2")
    assert rerun(bare.run(expect=0)) == ["status"]
    bare.commit()
    assert rerun(bare.run(expect=0)) == ["head", "status"]


def test_after_a_connection_the_whole_repository_counts_and_so_does_what_was_seen(bare):
    bare.write("../outside", "1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        scripts(bare, a=f"cat ../outside; bash -c ': </dev/tcp/127.0.0.1/{port}'")
        assert f"covers the whole repository: it connected to 127.0.0.1:{port}" in notes(bare.run(expect=0))
        assert rerun(bare.run(expect=0)) == []
        for name, cause in (("unread", "unread is new"), ("../outside", "../outside changed")):
            bare.write(name, "2")
            assert f"cache miss: {cause}\n" in notes(bare.run(expect=0))


@pytest.mark.parametrize("name", ["tracked", "ignored", "../outside"])
def test_a_file_that_is_edited_after_the_job_has_read_it_keeps_the_pass_out(bare, name):
    bare.write(".gitignore", "ignored")
    bare.write(name, "good")
    os.mkfifo(bare / "../gate")
    scripts(bare, a=f"grep good {name}; echo > ../ready; read line < ../gate")
    run = bare.start("run")
    bare.wait_for("../ready")
    bare.write(name, "evil")
    with open(bare / "../gate", "w") as gate:
        gate.write("go\n")
    assert f"not cached: {name} changed while the job ran" in notes(run.wait(expect=0))
    assert not list((bare / ".lanes/verdicts").rglob("*.zip"))


def test_a_moved_checkout_depends_on_its_own_neighbours(bare, bare_path):
    script = bare.write("../settings.sh", 'test ! -e "$(dirname "$PWD")/settings"').resolve()
    bare.jobs(f"a: {{run: 'sh {script}', cache: true}}")
    bare.commit()
    warm(bare)
    clone = clone_with_cache(bare, bare.root.parent / "elsewhere/clone")
    env = {"PATH": bare_path}
    assert rerun(clone.run(expect=0, env=env)) == []
    clone.write("../settings", "")
    assert notes(clone.run(expect=1, env=env)).endswith("elsewhere/settings is new")


def test_odd_names_link_loops_and_a_damaged_store_change_no_verdict(bare):
    odd = os.fsdecode(b"data/caf\xe9\n")
    bare.write(odd, "good")
    (bare / "data/loop").symlink_to("loop/loop")
    scripts(bare, a=f"test ! -e data/loop/x; test ! -e missing/../data; test ! -e {'x' * 300}; grep good data/caf*")
    warm(bare)
    for path in (bare / ".lanes/verdicts").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:-9])
    assert "damaged" in notes(bare.run(expect=0))
    assert rerun(bare.run(expect=0)) == []
    bare.write(odd, "bad")
    assert "caf" in notes(bare.run(expect=1))


def test_a_secret_in_the_name_of_a_used_file_is_not_stored(bare):
    secret = "correct-horse-battery"
    bare.jobs("""a: {run: 'test ! -e "$TOKEN"', cache: true, secrets: TOKEN}""")
    warm(bare, env={"TOKEN": secret})
    for path in (bare / ".lanes/verdicts").rglob("*"):
        assert path.is_dir() or secret.encode() not in path.read_bytes()


@pytest.mark.parametrize("command", ['cat "data/$TOKEN.txt"', 'touch "data/$TOKEN.new"'])
def test_a_secret_in_the_name_of_a_named_or_written_file_is_not_stored(bare, command):
    secret = "correct-horse-battery"
    bare.write(".gitignore", "data")
    bare.write(f"data/{secret}.txt", "")
    bare.jobs(f"a: {{run: '{command}', cache: true, secrets: TOKEN}}")
    assert "holds a secret" in notes(bare.run(expect=0, env={"TOKEN": secret}))
    for path in (bare / ".lanes/verdicts").rglob("*"):
        assert path.is_dir() or secret.encode() not in path.read_bytes()


def test_a_folder_that_the_job_has_made_does_not_hide_new_files(bare):
    bare.write(".gitignore", "ignored-*")
    jobs = {}
    for kind in ("tracked", "ignored"):
        jobs[f"{kind}-list"] = f"mkdir -p {kind}-list; test -z $(ls {kind}-list)"
        jobs[f"{kind}-look"] = f"mkdir -p {kind}-look; test ! -e {kind}-look/new"
    scripts(bare, **jobs, own="mkdir -p ignored-own; echo > ignored-own/made; ls ignored-own")
    bare.commit()
    warm(bare)
    bare.run("--force", expect=0)  # Now each job finds its folder.
    for folder in (*jobs, "ignored-own"):
        shutil.rmtree(bare / folder)
    assert misses(bare.run(expect=0)) == {}
    for job in jobs:
        bare.write(f"{job}/new", "")
    assert bare.run(expect=1).outcomes == {f"main/{job}": "failed" for job in jobs} | {"main/own": "cached"}


def test_outputs_and_logs_count_in_a_listing_if_the_job_is_after_them(bare):
    bare.write(".gitignore", "dist\nempty\n*.log")
    for name in ("dist/a.txt", "a.log", "cases/a.txt"):
        bare.write(name, "")
    (bare / "empty").mkdir()
    scripts(bare, dist="cat dist/*", empty="ls empty", logs="cat *.log", cases="cat cases/*", root="ls")
    declaration = "      b: {run: 'true', artifacts: [dist/*, empty/*, cases/b.*]}\n"
    bare.write("lanes.yaml", (bare / "lanes.yaml").read_text() + declaration)
    warm(bare)
    for name in ("dist/b.bin", "empty/b", "b.log", "cases/b.txt"):
        bare.write(name, "")
    assert rerun(bare.run(expect=0)) == ["b", "cases", "dist", "empty", "logs"]


def test_pytest_only_passes_by_the_outputs_of_other_jobs(project):
    project.write(".gitignore", "reports\n*.xml")
    project.write("tests/test_a.py", "def test_a(): pass")
    project.write("reports/old.xml", "")
    project.jobs("a: {run: [pytest], cache: true}\nb: {run: 'true', artifacts: ['**/*.xml']}")
    project.run("main/a", expect=0)
    for name in ("new.xml", "tests/new.xml", "reports/new.xml", "reports/old.xml"):
        project.write(name, "new")
    assert misses(project.run("main/a", expect=0)) == {}


def test_package_metadata_counts_for_a_job_that_only_reads_it(bare):
    bare.write("a.egg-info/PKG-INFO", "1")
    scripts(bare, reads="grep 1 a.egg-info/PKG-INFO", writes="mkdir -p b.egg-info; echo > b.egg-info/x; cat b.egg*/x")
    warm(bare)
    for name in ("a.egg-info/PKG-INFO", "b.egg-info/x"):
        bare.write(name, "2")
    assert misses(bare.run(expect=1)) == {"reads": "a.egg-info/PKG-INFO changed"}


def test_an_ignored_file_that_the_job_changes_and_has_not_made_stays_an_input(bare):
    bare.write(".gitignore", "ignored")
    for name in ("tool", "mode", "fixture"):
        bare.write(f"ignored/{name}", "#!/bin/sh\n")
    scripts(
        bare,
        tool="chmod +x ignored/tool; ignored/tool",
        mode="chmod +x ignored/mode",
        fixture="grep sh ignored/fixture; echo >> ignored/fixture",
    )
    bare.run(expect=0)  # The first change to a file's content may be somebody else's.
    warm(bare)
    for path in (bare / "ignored").iterdir():
        path.unlink()
    assert set(bare.run(expect=1).outcomes.values()) == {"failed"}


def test_a_fixture_is_no_output_although_the_job_once_made_a_file_in_its_place(bare):
    bare.write(".gitignore", "fixture")
    scripts(bare, a="touch fixture; grep good fixture")
    bare.run(expect=1)
    bare.write("fixture", "good")
    bare.run(expect=0)
    warm(bare)
    (bare / "fixture").unlink()
    assert misses(bare.run(expect=1)) == {"a": "fixture is gone"}


def test_a_path_with_the_name_of_a_tool_cache_counts_once_it_is_tracked(bare):
    bare.write(".idea/old", "")
    scripts(bare, file="test ! -e .coverage", inner="test ! -e .tox/x", listed="test $(ls .idea) = old")
    warm(bare)
    bare.git("init", "-q")
    for name in (".coverage", ".tox/x", ".idea/new"):
        bare.write(name, "")
        bare.git("add", "-f", name)
    assert set(bare.run(expect=1).outcomes.values()) == {"failed"}


def test_changed_uses_a_stored_pass_and_stores_none(project):
    project.write("test_a.py", "def test_a(): pass")
    project.jobs("a: {run: [pytest], suite: pytest, cache: true}")
    assert "not cached: with --changed" in notes(project.run("--changed", expect=0))
    assert rerun(project.run(expect=0)) == ["a"]
    assert rerun(project.run("--changed", expect=0)) == []


def test_a_default_file_that_the_job_has_written_counts_once_it_is_edited(bare):
    bare.write(".gitignore", "local.txt")
    scripts(bare, a="if [ -e local.txt ]; then grep -q good local.txt; else echo good > local.txt; fi")
    warm(bare)
    bare.write("local.txt", "bad")
    assert "local.txt changed" in notes(bare.run(expect=1))


def test_an_output_that_the_job_looks_at_by_name_counts_in_a_folder_that_python_lists(bare):
    bare.write(".gitignore", "app.bin\n*.log\n")
    bare.write(
        "check.py", "import json, os, one, two\nassert os.path.getsize('app.bin') + os.path.getsize('errors.log') < 9\n"
    )
    for name in ("errors.log", "one.py", "two.py"):
        bare.write(name, "")
    build = "build: {jobs: {b: {run: echo small > app.bin, artifacts: [app.bin]}}}"
    bare.write("lanes.yaml", f"lanes:\n  {build}\n  main: {{jobs: {{a: {{run: python check.py, cache: true}}}}}}\n")
    bare.run("build", expect=0)
    warm(bare, "main")
    for name in ("app.bin", "errors.log"):
        content = (bare / name).read_text()
        bare.write(name, "much too large")
        assert f"{name} changed" in notes(bare.run("main", expect=1))
        bare.write(name, content)


def test_an_edit_during_the_job_to_a_file_that_it_has_only_opened_for_writing_keeps_the_pass_out(bare):
    bare.write(".gitignore", "data.db")
    bare.write("data.db", "good\n")
    scripts(bare, a="grep -q good <> data.db; touch ../read; until [ -e ../edited ]; do sleep 0.02; done")
    running = bare.start("run")
    wait_until((bare / "../read").exists)
    bare.write("data.db", "bad\n")
    bare.write("../edited", "")
    assert "data.db" in notes(running.wait(0)).partition("not cached")[2]
    bare.run(expect=1)


def test_a_checkout_in_a_cache_folder_of_the_system_is_not_left_out(bare, bare_path):
    if not os.access("/var/cache", os.W_OK):
        pytest.skip("/var/cache is not writable")
    bare.jobs("a: {run: 'for test in test-*; do sh $test; done', cache: true}")
    bare.write("test-1", "exit 0")
    with tempfile.TemporaryDirectory(dir="/var/cache") as folder:
        shutil.copytree(bare.root, folder, dirs_exist_ok=True)
        moved = Project(Path(folder))
        warm(moved, env={"PATH": bare_path})
        moved.write("test-2", "exit 1")
        moved.run(env={"PATH": bare_path}, expect=1)
