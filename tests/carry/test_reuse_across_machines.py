"""A new machine reuses what an earlier one has saved, and only where a run from nothing would give the same result."""

import json
import os
import shutil
import sys
import time

import pytest
from uv import find_uv_bin

from tests.cache.support import notes, rerun
from tests.carry.ci_server import github_variables, teamcity_variables
from tests.environments.package_index import Index, write_app, write_wheel
from tests.support import tool

PYTEST = f"[{sys.executable}, -m, pytest]"
PLUGINS_OFF = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


@pytest.fixture
def wheels(server, tmp_path):
    for name in ("one", "two"):
        write_wheel(tmp_path / "wheels", name, "1")
    server.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": tmp_path / "wheels"}
    return tmp_path / "wheels"


@pytest.mark.parametrize("variables", [github_variables, teamcity_variables])
@pytest.mark.usefixtures("observable")
def test_a_pull_request_reuses_the_passes_that_its_change_does_not_affect(server, variables):
    server.variables = variables
    server.origin.jobs("a: {run: cat a.txt, cache: true}\nb: {run: grep good b.txt, cache: true}")
    server.origin.write("a.txt", "good")
    server.origin.write("b.txt", "good")
    server.build()
    server.origin.write("b.txt", "bad")
    assert server.build(branch="topic", expect=1).outcomes == {"main/a": "cached", "main/b": "failed"}
    server.origin.write("b.txt", "good")
    assert rerun(server.build(branch="topic", checkout="elsewhere")) == []


def test_a_job_gets_a_variable_of_the_trigger_only_if_it_is_named_and_then_misses(server):
    server.origin.jobs("a: {run: sh check.sh, cache: true}")
    server.origin.write("check.sh", 'env | cut -d= -f1; test "$GITHUB_EVENT_NAME" = push')
    server.origin.write(".github/workflows/release.yml", "GITHUB_REF")
    names = server.build().log("main/a").split()
    assert "GITHUB_EVENT_NAME" in names
    assert {"GITHUB_REF", "GITHUB_ACTOR", "ImageVersion", "LANES_UNUSED_TRIGGER_VARIABLES"}.isdisjoint(names)
    assert "cache miss: $GITHUB_EVENT_NAME changed" in notes(server.build(branch="topic", expect=1))


@pytest.mark.usefixtures("observable")
def test_a_new_machine_image_is_a_miss_only_for_an_unobserved_job(server):
    server.origin.jobs("a: {run: 'true', cache: true, keep_processes: [daemon]}\nb: {run: 'true', cache: true}")
    server.build()
    run = server.build(env={"ImageVersion": "2"})
    assert rerun(run) == ["a"]
    assert "$ImageVersion changed" in notes(run)


@pytest.mark.usefixtures("observable")
def test_a_new_commit_is_a_miss_only_if_a_script_that_names_git_may_have_run_it(server):
    script = "import subprocess, sys\nif sys.argv[1:]: subprocess.run(['git', 'log', '-1'])"
    server.origin.write("tool.py", script)
    server.origin.jobs("""
        unused: {run: python tool.py, cache: true}
        used: {run: python tool.py release, cache: true}
        unobserved: {run: python tool.py, cache: true, keep_processes: [daemon]}
        """)
    server.build()
    assert rerun(server.build()) == ["unobserved", "used"]


def test_a_hit_puts_the_artifacts_back_for_the_jobs_that_follow(server):
    server.origin.write(".gitignore", ".lanes/\nout/\n")
    server.origin.jobs("""
        build: {run: 'mkdir out; echo echo built > out/app; chmod +x out/app', artifacts: [out/app], cache: true}
        use: {run: out/app, needs: [build]}
        check: {run: out/app, needs: [build], cache: true}
        """)
    server.build()
    run = server.build()
    assert rerun(run) == ["use"]
    assert "built" in run.log("main/use").split()


def test_an_awaited_job_runs_if_it_also_wrote_a_file_that_is_no_artifact(server):
    server.origin.write(".gitignore", ".lanes/\nout/\n")
    server.origin.jobs("""
        a: {run: 'mkdir out; touch out/app out/data', artifacts: [out/app], cache: true}
        use: {run: cat out/data, needs: [a]}
        """)
    server.build()
    assert "cache miss: its output out/data is gone" in notes(server.build())


def test_a_shard_reuses_its_records_after_a_pull_request_has_added_tests(server):
    server.env |= PLUGINS_OFF
    server.origin.jobs(f"a: {{run: {PYTEST}, suite: pytest}}")
    for name in "bcdef":
        server.origin.write(f"tests/test_{name}.py", "".join(f"def test_{n}(): pass\n" for n in range(3)))
    before = server.build("--changed", "--shard", "1/2").result["tests"]["total"]
    server.origin.write("tests/test_a.py", "def test_0(): pass\ndef test_1(): pass\n")
    tests = server.build("--changed", "--shard", "1/2", branch="topic").result["tests"]
    assert (tests["total"], tests["reused"]) == (before + 1, before)


def test_a_nox_environment_and_its_wheel_are_reused_and_still_checked(server, wheels):
    def session(*packages):
        server.origin.write(
            "noxfile.py",
            f"""
            import nox
            @nox.session(reuse_venv=True)
            def a(session):
                session.install(*{packages}, ".")
                session.run("python", "-c", "import one, two, app")
            """,
        )

    def built_wheels():
        return [path.parent.name for path in server.checkout.root.glob(".nox/.lanes/wheels/*/*/*.whl")]

    write_app(server.origin)
    server.origin.jobs("a: {nox: a}")
    session("one", "two")
    server.build()
    [wheel] = built_wheels()
    log = server.build(branch="topic").log("main/a")
    assert "Reusing the environment" in log
    assert "The kept packages are up to date" in log
    assert built_wheels() == [wheel]
    assert server.checkout.git("status", "--porcelain") == ""
    session("one")
    assert "No module named 'two'" in server.build(expect=1).log("main/a")
    server.new_machine(checkout="elsewhere")
    server.restore()
    assert "they work only in" in server.restored
    assert not (server.checkout / ".nox").exists()


def test_a_tox_environment_is_reused_unless_it_may_differ_from_a_new_one(server, wheels):
    def restored_environments():
        server.restore()
        return sorted(path.parent.name for path in server.checkout.root.glob(".tox/*/pyvenv.cfg"))

    server.env["PATH"] += os.pathsep + os.path.dirname(tool("tox"))
    server.origin.jobs("a: {tox: a}\nchanges: {tox: changes}\nlocal: {tox: local}")
    write_wheel(server.origin.root, "three", "1")
    config = """
        [tox]
        no_package = true
        [testenv:a]
        deps = one
        commands = python -c "import one"
        [testenv:changes]
        commands = python -c "open(r'{env_site_packages_dir}/planted.py', 'w')"
        [testenv:local]
        deps = ./three-1-py3-none-any.whl
        commands = python -c "import three"
        """
    server.origin.write("tox.ini", config)
    assert "install_deps" in server.build().log("main/a")
    server.new_machine()
    assert restored_environments() == ["a"]
    assert "install_deps" not in server.run("main/a").log("main/a")
    server.save()
    assert restored_environments() == ["a"]

    server.checkout.write("tox.ini", config + "# edited")
    assert restored_environments() == []
    server.checkout.write("tox.ini", config)
    manifest = json.loads((server.folder / "lanes-cache.json").read_text())
    manifest["tox_environments"][".tox/a"][0] -= 25 * 3600
    (server.folder / "lanes-cache.json").write_text(json.dumps(manifest))
    assert restored_environments() == []


def test_uv_does_not_build_a_source_package_again_and_its_prebuilt_wheels_are_dropped(server, new_project, tmp_path):
    index = Index(tmp_path / "index")
    try:
        index.release("one", "1", files={"one.py": "PREBUILT = True"})
        write_app(new_project("app-1"))
        shutil.make_archive(index.folder / "app/app-1", "gztar", tmp_path, "app-1")
        server.origin.jobs(f"a: {{run: '{find_uv_bin()} pip install -i {index.url} --target $TMPDIR/site one app'}}")
        assert "Building app" in server.build().log("main/a")
        assert b"PREBUILT" not in server.content()
        assert "Building app" not in server.build().log("main/a")
    finally:
        index.stop()


def test_a_jobs_caches_keep_their_modes_and_links_and_are_older_than_the_sources(server):
    server.origin.jobs("""
        a:
          workspace: copy
          caches: [build]
          run: |
            if [ -e build/link ]; then build/link; test source -nt build/tool; exit; fi
            echo echo warm > build/tool; chmod +x build/tool; ln -s tool build/link
        """)
    server.origin.write("source", "")
    server.build()
    server.new_machine()
    last_week = time.time() - 7 * 24 * 3600
    os.utime(server.checkout / "source", (last_week, last_week))
    server.restore()
    assert "warm" in server.run().log("main/a").split()
    assert list(json.loads((server.folder / "lanes-cache.json").read_text())["job_seconds"]) == ["main/a"]
