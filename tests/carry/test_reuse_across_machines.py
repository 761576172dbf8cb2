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
TRIGGER = '["GITHUB_*REF*", "GITHUB_*ACTOR*", GITHUB_EVENT_NAME]'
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
    server.origin.jobs(f"""
        a: {{run: cat a.txt, cache: true, ignore_env: {TRIGGER}}}
        b: {{run: grep good b.txt, cache: true, ignore_env: {TRIGGER}}}
        """)
    server.origin.write("a.txt", "good")
    server.origin.write("b.txt", "good")
    server.build()
    server.origin.write("b.txt", "bad")
    assert server.build(branch="topic", expect=1).outcomes == {"main/a": "cached", "main/b": "failed"}
    server.origin.write("b.txt", "good")
    assert rerun(server.build(branch="topic", checkout="elsewhere")) == []


def test_an_installed_tool_sees_what_has_triggered_the_run(server, tmp_path):
    installed = tmp_path / "check-changelog"
    installed.write_text('test "$GITHUB_EVENT_NAME" != pull_request || test -e changelog')
    server.origin.jobs(f"a: {{run: sh {installed}, cache: true}}")
    server.build()
    assert rerun(server.build()) == []
    assert "cache miss: $GITHUB_" in notes(server.build(branch="topic", expect=1))


def test_a_new_machine_image_is_a_miss(server):
    server.origin.jobs("a: {run: 'true', cache: true}")
    server.build()
    assert "$ImageVersion changed" in notes(server.build(env={"ImageVersion": "2"}))


def test_only_the_servers_own_names_for_a_machine_are_withheld(server):
    server.origin.jobs("a: {run: [printenv, HOSTNAME, AGENT_NAME, GITHUB_FUTURE], cache: true}")
    own = {"HOSTNAME": "0.0.0.0", "AGENT_NAME": "reviewer"}
    server.build(env=own | {"GITHUB_FUTURE": "/_runner_file_commands/1"})
    assert rerun(server.build(env=own | {"GITHUB_FUTURE": "/_runner_file_commands/2"})) == []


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


def test_a_hit_does_not_put_back_a_file_that_the_job_has_not_written(server):
    server.origin.write("out/schema", "")
    server.origin.jobs("""
        build: {run: touch out/app, artifacts: {paths: [out/app, "**/schema"], unchanged: keep}, cache: true}
        use: {run: cat out/schema, needs: [build]}
        """)
    server.origin.write("out/.gitignore", "app")
    server.build()
    server.origin.git("rm", "out/schema")
    server.build(expect=1)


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
    server.origin.jobs(f"a: {{run: {PYTEST}, suite: pytest, ignore_env: {TRIGGER}}}")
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


def test_a_tox_environment_is_made_anew_because_tox_misses_changes_to_its_constraints(server, wheels):
    server.env["PATH"] += os.pathsep + os.path.dirname(tool("tox"))
    server.origin.jobs("a: {tox: a}")
    server.origin.write(
        "tox.ini",
        """
        [testenv:a]
        skip_install = true
        install_command = python -m pip install -c constraints.txt {opts} {packages}
        deps = one
        commands = python -c "import one"
        """,
    )
    server.origin.write("constraints.txt", "one==1")
    server.build()
    server.origin.write("constraints.txt", "one==2")
    server.build(expect=1)


def test_uv_does_not_build_a_source_package_again_and_its_prebuilt_wheels_are_dropped(server, new_project, tmp_path):
    index = Index(tmp_path / "index")
    try:
        index.release("one", "1", files={"one.py": "PREBUILT = True"})
        write_app(new_project("app-1"))
        shutil.make_archive(index.folder / "app/app-1", "gztar", tmp_path, "app-1")
        server.origin.jobs(f"a: {{run: '{find_uv_bin()} pip install -i {index.url} --target $TMPDIR/site one app'}}")
        server.env["GPG_KEY"] = "7169605F62C751356D054A26A821E680E5FA6305"  # Each file is searched for this.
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
