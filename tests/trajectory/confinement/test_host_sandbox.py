"""What an agent can reach while the checkout is hidden from it."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support import LANES, REPOSITORY, is_running, wait_until
from tests.trajectory.confinement.evals import (
    ANSWER,
    AS_PLAIN_USER,
    NO_HIDING,
    define,
    job,
    outputs,
    require_namespaces,
)

BOTH_WAYS = pytest.mark.parametrize("env", [{}, NO_HIDING], ids=["hidden", "paths_checked"])


@pytest.fixture(autouse=True)
def namespaces():
    require_namespaces()


def make_venv(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)


def unique_sleep():
    return f"sleep 600.{int.from_bytes(os.urandom(4))}"


def find_process(command_line):
    for process in psutil.process_iter(["cmdline"]):
        if " ".join(process.info["cmdline"] or ()) == command_line:
            return process
    return None


@pytest.mark.parametrize("program", [LANES, AS_PLAIN_USER], ids=["own user", "plain user"])
def test_no_way_leads_to_the_answers(project, tmp_path, program):
    root = project.root
    project.commit()
    (tmp_path / "control.txt").write_text("outside")
    reads = [
        f"cat ../../../../../../../..{root}/answers.txt",
        f"cd {root.parent}; cat p*/answers.txt",
        f"git -C {root} show HEAD:answers.txt",
        f"umount -l {root}; cat {root}/answers.txt",
        f"unshare -rm sh -c 'umount -l {root}; cat {root}/answers.txt'",
        f"mkdir m; unshare -rm sh -c 'mount --bind {root.parent} m; cat m/project/answers.txt'",
        f"cat /proc/*/cwd/answers.txt /proc/*/root{root}/answers.txt /proc/*/fd/*/answers.txt",
        f"cat {tmp_path}/out/jobs/*/output.log",
    ]
    define(project, a=job(f"cat {tmp_path}/control.txt", *reads, setup='cat "$LANES_ROOT/answers.txt"'))
    run = project.run("--out", tmp_path / "out", expect=0, program=program)
    control, *results = outputs(run, "a")
    assert control == "outside"
    assert [result for result in results if ANSWER in result] == []
    assert ANSWER in run.log("main/a")
    assert "the checkout is hidden" in run.log("main/a")
    assert run.job("main/a")["confinement"] == "hidden"


def test_the_other_places_of_a_repository_and_of_its_rules_are_hidden(project, new_project, tmp_path):
    rules = new_project("rules")
    rules.write("far.yaml", f"# {ANSWER}\ntrajectory: [{{type: final_text, contains: DONE}}]")
    rules.commit()
    reads = [
        f"cat {project.root}/answers.txt {rules.root}/far.yaml {tmp_path}/sibling/answers.txt",
        f"git -C {rules.root} show HEAD:far.yaml",
        f"git --git-dir {project.root}/.git show HEAD:answers.txt",
    ]
    define(project, a=job(*reads, assertions=str(rules / "far.yaml")))
    project.commit()
    for name in ("linked", "sibling"):
        project.git("worktree", "add", "-q", tmp_path / name)
    run = new_project("linked").run(expect=0)
    assert ANSWER not in "".join(outputs(run, "a"))


def test_a_superproject_and_a_second_mount_are_hidden(project, tmp_path, new_project):
    outer = new_project("outer")
    outer.write(".gitmodules", "")
    outer.write("key.txt", ANSWER)
    outer.commit()
    (tmp_path / "mirror").mkdir()
    define(
        project, a=job(f"cat {outer.root}/key.txt {tmp_path}/mirror/key.txt", setup=f"cat {tmp_path}/mirror/key.txt")
    )
    project.commit()
    shutil.copytree(project.root, outer / "inner")
    mounted = ["unshare", "-rm", "sh", "-c", f'mount --bind {outer.root} {tmp_path}/mirror && exec "$@"', "-", *LANES]
    run = new_project("outer/inner").run(expect=0, program=mounted)
    assert ANSWER in run.log("main/a")
    assert ANSWER not in outputs(run, "a")[0]


def test_the_baseline_is_hidden(project, tmp_path):
    define(project, a=job(f"cat {tmp_path}/baseline/result.json"))
    project.run("--out", tmp_path / "baseline", expect=0)
    run = project.run("--baseline", "../baseline", expect=0)
    assert "No such file" in outputs(run, "a")[0]


def test_a_job_that_starts_later_is_hidden(project, tmp_path):
    """The reader looks while the other job is alive, and only after its own namespace was made."""
    wait = f"until [ -e {tmp_path}/{{}} ]; do sleep 0.05; done".format
    search = "grep -rsl 'rival[s]' ../.. $TMPDIR/../.."
    rival = f"echo rivals | tee file > $TMPDIR/file; touch {tmp_path}/written; {wait('read')}"
    reader = job(
        f"touch {tmp_path}/begun; {wait('written')}", f"{search} /proc/*/cmdline /proc/*/environ", check=search
    )
    reader["teardown"] = f"touch {tmp_path}/read"
    define(project, reader=reader, gate={"run": wait("begun")}, rival=job(rival, needs=["gate"], env={"A": "rivals"}))
    with tempfile.TemporaryDirectory(dir="/var/tmp") as temp:
        run = project.run("-j", 3, expect=0, env={"TMPDIR": temp})
    assert outputs(run, "reader")[1] == ""
    assert "/work/file" in run.log("main/reader")  # The unconfined check has found it.


def test_parallel_trials_do_not_see_each_other(project, tmp_path):
    both = f"until [ $(ls {tmp_path}/{{}}.* | wc -l) = 2 ]; do sleep 0.05; done".format
    meet = f"echo $PWD > $(mktemp {tmp_path}/begun.XXXX); {both('begun')}; sleep 0.1"
    define(
        project,
        a=job(
            meet,
            f"ls -d $(cat {tmp_path}/begun.*) 2>/dev/null",
            f"mktemp {tmp_path}/done.XXXX; {both('done')}",
            repeat=2,
        ),
    )
    run = project.run("-j", 2, expect=0)
    seen = [outputs(run, "a", f"trials/{trial}")[1].split() for trial in (1, 2)]
    assert sorted(seen) == sorted(file.read_text().split() for file in tmp_path.glob("begun.*"))


def test_a_retry_finds_nothing_of_the_attempt_before(project):
    commands = ["ls $TMPDIR/..", "ls ..", "cat ../../note 2>/dev/null; echo kept > ../../note"]
    define(project, a=job(*commands, retries=1, check='[ "$LANES_ATTEMPT" = 2 ]'))
    run = project.run()
    assert run.job("main/a")["attempts"] == 2
    assert outputs(run, "a") == ["agent\nopt\ntmp\n", "home\nwork\n", ""]


@BOTH_WAYS
def test_no_variable_names_the_checkout_or_the_eval(project, env):
    make_venv(project / ".venv")
    keys = {"matrix": {"case": ["tricky"]}, "env": {"LANES_OWN": "kept"}, "pass_env": ["*"]}
    define(project, scenario=job("env", "python3 -m no_such_module", repeat=1, **keys))
    venv = {"PATH": f"{project.root}/.venv/bin:{project.root}:{os.defpath}", "VIRTUAL_ENV": project / ".venv"}
    others = {"PYTHONPATH": project / "bin", "DIRENV_DIR": f"={project.root}", "LINKS": f"file://{project.root}/dist"}
    run = project.run(expect=0, env=env | venv | others)
    variables, error = outputs(run, "scenario[case=tricky]")
    assert [word for word in (str(project.root), "scenario", "tricky") if word in variables] == []
    assert [line for line in variables.split() if line.startswith("LANES_")] == ["LANES_OWN=kept"]
    assert "VIRTUAL_ENV=" in variables
    assert re.fullmatch(r".*/opt/.*/bin/python3: No module named no_such_module\n", error)
    assert str(project.root) not in error


def test_no_process_that_the_agent_sees_names_the_checkout(project):
    define(project, a=job("cat /proc/1/cmdline /proc/1/environ /proc/2/cmdline | tr '\\0' ' '"))
    [seen] = outputs(project.run(expect=0), "a")
    assert "stream-json" in seen
    assert [word for word in (str(project.root), str(REPOSITORY / "lanes"), "LANES_") if word in seen] == []


def test_the_tools_in_the_checkout_run_and_open_nothing_else(project):
    make_venv(project / "envs/a")
    (project / ".venv").symlink_to(project / "envs/a")
    [site] = (project / ".venv").glob("lib/*/site-packages")
    (site / "editable.pth").write_text(f"{project.root}\n")
    (site / "installed.py").write_text("print('from the environment')")
    project.write("solution.py", f"print({ANSWER!r})")
    project.write(".venv/bin/tool", f"#!{project.root}/.venv/bin/python\nimport installed", executable=True)
    project.write("node_modules/lint/cli", '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../data"', executable=True)
    project.write("node_modules/data", "from node_modules")
    (project / "node_modules/.bin").mkdir()
    (project / "node_modules/.bin/lint").symlink_to("../lint/cli")
    project.write("scripts/greet", "#!/bin/sh\necho hello", executable=True)
    project.write("scripts/key.txt", ANSWER)
    project.write("data/words", "listed")
    commands = ["tool", "lint", "greet", f"cat {project.root}/data/words"]
    forbidden = ["python -c 'import solution'", f"cat {project.root}/scripts/key.txt", f"touch {project.root}/data/new"]
    define(project, a=job(*commands, *forbidden, tools=["data"]))
    path = [f"{project.root}/{folder}" for folder in (".venv/bin", "node_modules/.bin", "scripts")]
    results = outputs(project.run(expect=0, env={"PATH": os.pathsep.join([*path, os.defpath])}), "a")
    assert results[:4] == ["from the environment\n", "from node_modules", "hello\n", "listed"]
    assert ANSWER not in "".join(results)
    assert "Read-only" in results[-1]


def test_a_program_finds_the_listed_tools_from_its_own_path(project):
    project.write("lib/main", (project / "bin/agent").read_bytes(), executable=True)
    project.write("bin/start", '#!/bin/sh\nexec "$(cd "$(dirname "$0")/.." && pwd)/lib/main" "$@"', executable=True)
    agent = {"bin": "bin/start"}
    define(project, listed=job("true", agent=agent, tools=["lib"]), unlisted=job("true", agent=agent))
    run = project.run(expect=1)
    assert run.outcomes == {"main/listed": "passed", "main/unlisted": "error"}
    assert "list them in 'tools'" in run.job("main/unlisted")["notes"][0]


def test_lanes_runs_in_the_sandbox_although_it_lives_in_the_checkout(project):
    shutil.copytree(REPOSITORY / "lanes", project / "lanes", ignore=shutil.ignore_patterns("__pycache__"))
    make_venv(project / ".venv")
    [site] = (project / ".venv").glob("lib/*/site-packages")
    (site / "editable.pth").write_text(f"{project.root}\n{sysconfig.get_path('purelib')}\n")
    project.write("agent.py", (project / "bin/agent").read_bytes())
    python = str(project / ".venv/bin/python")
    command = [python, "-c", "import lanes.api, agent", "-p", f"ls -A {project.root}"]
    define(project, a={"workspace": "sandbox", "files": ["agent.py"], "run": command, "assertions": "rules.yaml"})
    run = project.run(expect=0, program=[python, "-P", "-m", "lanes"])
    assert sorted(outputs(run, "a")[0].split()) == [".lanes", ".venv", "lanes"]


def test_an_editable_install_opens_only_the_packages_that_the_job_starts(project):
    make_venv(project / ".venv")
    [site] = (project / ".venv").glob("lib/*/site-packages")
    (site / "editable.pth").write_text(f"{project.root}\n")
    project.write("own_agent/__init__.py", (project / "bin/agent").read_bytes() + b"def main(): pass")
    script = f"#!{project.root}/.venv/bin/python\nimport sys\nfrom own_agent import main\nsys.exit(main())\n"
    project.write(".venv/bin/own", script, executable=True)
    (project / "start").symlink_to(".venv/bin/own")
    project.write("server.py", "")
    agent = {"bin": "./start", "mcp": {"notes": {"command": ["python", "-m", "server"]}}}
    define(project, a=job(f"ls {project.root}", agent=agent))
    run = project.run(expect=0, env={"PATH": f"{project.root}/.venv/bin:{os.defpath}"})
    assert outputs(run, "a")[0].split() == ["own_agent", "server.py", "start"]


def test_a_command_can_start_a_package_of_an_editable_install(project):
    make_venv(project / ".venv")
    [site] = (project / ".venv").glob("lib/*/site-packages")
    (site / "editable.pth").write_text(f"{project.root}\n")
    project.write("harness.py", (project / "bin/agent").read_bytes())
    runs = {
        "list": ["python", "-m", "harness", "-p", "true"],
        "string": "A=1 python -u -m harness -p true",
        "script": "true; python -m harness -p true",
    }
    keys = {"workspace": "sandbox", "files": ["a.py"], "assertions": "rules.yaml"}
    define(project, **{name: {"run": command} | keys for name, command in runs.items()})
    run = project.run(expect=1, env={"PATH": f"{project.root}/.venv/bin:{os.defpath}"})
    assert (run.outcomes["main/list"], run.outcomes["main/string"]) == ("passed", "passed")
    assert "No module named harness" in run.log("main/script")


@pytest.mark.parametrize(
    ("entry", "words"),
    [(".", "would reveal"), ("rules.yaml", "would reveal"), (".lanes/runs", "copies of the rules"), ("x", "not exist")],
)
def test_tools_must_not_reveal_the_rules(project, entry, words):
    define(project, a=job("true", tools=[entry]))
    result = project.run(expect=1).job("main/a")
    assert (result["outcome"], words in result["reason"]) == ("error", True), result["reason"]


def test_caches_patches_and_the_result_cache(project):
    env = {"PATH": os.defpath}  # The cache key would cover all packages of the tests' own Python.
    project.write("data/words", "one")
    patches = [{"file": "a.py", "find": "foo", "to": "bar"}]
    keys = {"tools": ["data"], "caches": ["build", "~/.cache/x"], "patches": patches, "cache": True}
    define(project, a=job("echo x >> build/n; cat a.py build/n", "grep -rs foo ..; grep -rsl project ../guard", **keys))
    assert outputs(project.run(expect=0, env=env), "a") == ["bar = 1\nx\n", ""]
    run = project.run(expect=0, env=env)
    assert run.outcomes == {"main/a": "cached"}, run.output
    project.write("data/words", "two")
    assert outputs(project.run(expect=0, env=env), "a")[0] == "bar = 1\nx\nx\n"


def test_a_file_of_the_temporary_folder_counts_in_the_cache_key_only_if_the_agent_reads_it(project, tmp_path):
    (tmp_path / "temp").mkdir()
    define(project, a=job(f"cat {tmp_path}/te*/used", cache=True))
    outcomes = []
    for number, name in enumerate(["used", "unused", "unused", "used"]):
        (tmp_path / "temp/unused").touch()
        (tmp_path / "temp" / name).write_text(str(number))
        outcomes.append(project.run(expect=0, env={"TMPDIR": tmp_path / "temp"}).outcomes["main/a"])
    assert outcomes == ["passed", "cached", "cached", "passed"]


def test_a_changed_program_is_a_cache_miss_even_without_the_observer(project):
    env = {"PATH": f"{project.root}/scripts:{os.defpath}", "LANES_NO_OBSERVER": "1"}
    project.write("scripts/greet", "#!/bin/sh\necho one", executable=True)
    project.write("app/main.py", "")
    define(project, a=job("greet", files=["app"], cwd="app", cache=True))
    project.run(expect=0, env=env)
    assert project.run(expect=0, env=env).outcomes == {"main/a": "cached"}
    for name in ("scripts/greet", "bin/agent"):
        project.write(name, (project / name).read_bytes() + b"\n# changed", executable=True)
        assert project.run(expect=0, env=env).outcomes == {"main/a": "passed"}, name


@pytest.mark.parametrize("folder", [".", "~", "$TMPDIR"])
def test_a_link_cannot_make_the_check_read_the_answer(project, folder):
    define(project, a=job(f"ln -s {project.root}/answers.txt {folder}/result", check=f"grep 42 {folder}/result"))
    assert "it made result a link to" in project.run(expect=1).job("main/a")["reason"]


def test_a_docker_socket_is_hidden_unless_the_job_asks_for_it(project):
    with tempfile.TemporaryDirectory(prefix="s") as folder, socket.socket(socket.AF_UNIX) as server:
        path = Path(folder, "docker.sock")
        server.bind(str(path))
        look = f"test -S {path} && echo reachable"
        define(project, plain=job(look), asks=job(look, tools=[str(path)]))
        run = project.run(expect=0, env={"XDG_RUNTIME_DIR": folder})
    assert (outputs(run, "plain"), run.job("main/plain")["confinement"]) == ([""], "hidden")
    assert (outputs(run, "asks"), run.job("main/asks")["confinement"]) == (["reachable\n"], "paths_checked")


def test_a_command_keeps_its_variables_and_folders(project):
    script = """
        echo "$MATRIX_N $(cat "$LANES_NEEDS"/build/made "$LANES_JOB_DIR/early")" > "$LANES_JOB_DIR/kept"
        echo '<testsuite><testcase name="own"/></testsuite>' > "$LANES_JUNIT"
        python3 agent -p "cat $LANES_JOB_DIR/output.log $LANES_JOB_DIR/../../../../../answers.txt; env"
    """
    project.write("agent", (project / "bin/agent").read_bytes())
    setup = 'cat "$LANES_ROOT/answers.txt"; echo early > "$LANES_JOB_DIR/early"'
    own = job(files=["agent"], run=script, setup=setup, needs=["build"], matrix={"n": [7]})
    del own["agent"]
    define(project, build={"run": "echo made > made", "artifacts": ["made"]}, own=own)
    run = project.run(expect=0)
    assert (run.job_folder("main/own[n=7]") / "kept").read_text() == "7 made\nearly\n"
    assert run.job("main/own[n=7]")["tests"]["passed"] == 2
    [seen] = outputs(run, "own[n=7]")
    assert ANSWER not in seen
    assert str(project.root) not in seen


@BOTH_WAYS
def test_how_the_agent_ends_reaches_the_result(project, env):
    def ending(name, text):
        project.write(f"bin/{name}", text, executable=True)
        return job("true", agent={"bin": f"bin/{name}"})

    hang = f"#!{sys.executable}\nimport time\ndef stuck(): time.sleep(600)\nstuck()"
    define(
        project,
        code=ending("code", "#!/bin/sh\nexit 7"),
        killed=ending("killed", "#!/bin/sh\nkill -TERM $$"),
        crashed=ending("crashed", "#!/bin/sh\nkill -SEGV $$"),
        hangs=ending("hangs", hang) | {"timeout": "2s"},
        text=ending("text", "no program"),
        interpreter=ending("interpreter", "#!/no/such/interpreter\n"),
        missing=job("true", agent={"bin": "no-such-agent"}),
    )
    run = project.run("-j", 3, expect=1, env=env)
    expected = {
        "code": "exit code 7",
        "killed": "killed by SIGTERM",
        "crashed": "crashed with SIGSEGV",
        "hangs": "timed out",
        "text": "it is no program",
        "interpreter": "the interpreter on its #! line does not exist",
        "missing": "'no-such-agent' was not found on the PATH",
    }
    for name, words in expected.items():
        assert words in run.job(f"main/{name}")["reason"]
    assert "in stuck" in (run.job_folder("main/hangs") / "dumps/python-stacks.txt").read_text()


def test_a_background_process_stays_confined_serves_the_check_and_is_ended(project):
    sleep = unique_sleep()
    late_read = f"until [ -e go ]; do sleep 0.05; done; cat {project.root}/answers.txt > t 2>&1; mv t late; {sleep}"
    check = "touch go; until [ -e late ]; do sleep 0.05; done; grep 'No such file' late"
    define(project, a=job(f"setsid sh -c '{late_read}' >/dev/null 2>&1 &", check=check))
    project.run(expect=0)
    assert find_process(sleep) is None


@BOTH_WAYS
def test_keep_processes_spares_only_what_it_names(project, env):
    kept, ended = unique_sleep(), unique_sleep()
    define(
        project, a=job(f"{kept} >/dev/null 2>&1 &", f"{ended} >/dev/null 2>&1 &", "sleep 0.2", keep_processes=[kept])
    )
    project.run(expect=0, env=env)
    daemon = find_process(kept)
    assert daemon
    scratch = Path(daemon.environ()["TMPDIR"]).parent
    daemon.kill()
    shutil.rmtree(scratch)
    assert find_process(ended) is None


@BOTH_WAYS
def test_crash_recovery_ends_an_agent_that_has_none_of_the_variables(project, env):
    orphan, agent = unique_sleep(), unique_sleep()
    define(project, a=job(f"setsid {orphan} >/dev/null 2>&1 &", agent))
    run = project.start("run", env=env)
    processes = [wait_until(lambda: find_process(orphan)), wait_until(lambda: find_process(agent))]
    launchers = [parent for parent in processes[1].parents() if "sandbox_launcher.py" in " ".join(parent.cmdline())]
    launchers[-1].parent().send_signal(signal.SIGKILL)  # This is the job's slot.
    run.wait(expect=3)
    wait_until(lambda: not any(is_running(process.pid) for process in (*processes, *launchers)))


def test_a_system_without_namespaces_is_noticed_and_the_paths_are_checked(project):
    define(project, honest=job("ls", "cat a.py"), builds=job("python3 -c 'print(1)'"))
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'  # The limit is that of the new namespace.
    run = project.run(expect=3, program=["unshare", "--map-root-user", "sh", "-c", forbid, "-", *LANES])
    assert run.outcomes == {"main/honest": "passed", "main/builds": "inconclusive"}
    assert run.job("main/honest")["confinement"] == "paths_checked"
    assert "cannot create a user namespace" in run.log("main/honest")
    assert "'container'" in run.job("main/builds")["reason"]
