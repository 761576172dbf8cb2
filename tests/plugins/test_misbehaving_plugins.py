"""A plugin of any kind that hangs, prints a secret, exits or lacks a method cannot spoil a run unnoticed."""

import signal
import sys

import psutil
import pytest

SECRET = "s3cr3t-value-0123456789"
NAMED = "'acme' (from acme-tools 2.5)"

PRELUDE = """
import asyncio, logging, subprocess, time

def hang():
    subprocess.run(["sh", "-c", "echo $$ >> children; echo yes > hanging; exec sleep 300"])

def retry_forever():
    while True:
        try: hang()
        except OSError: pass

def leak():
    print("printed", os.environ["KEY"])
    logging.warning("logged %s", os.environ["KEY"])
    subprocess.run("echo child-out $KEY; echo child-err $KEY >&2", shell=True)

def at(place):
    if place == PLACE:
        exec(compile(ACTION, "action", "exec"))

at("import")
"""
SOURCES = {
    "runners": """
class Plugin(SuiteRunner):
    def __init__(self): at("constructor")
    def list_tests(self, job): job.capture(["true"]); at("list_tests"); return ["a"]
    def command_for(self, job, batch): at("command_for"); return BatchCommand(results="stdout")
    def read_cases(self, job, batch, text): at("read_cases"); return [Case(id="a", name="a", status="passed")]
""",
    "agents": """
class Plugin(AgentVendor, TranscriptParser):
    credentials = "KEY"
    def command_for(self, request): at("command_for"); return AgentCommand(argv=["echo", '{"end": 1}'])
    def parse_event(self, event): at("parse_event"); return [Message(role="agent", text="x"), TurnEnded(succeeded=True)]
""",
    "reporters": """
class Plugin(Reporter):
    def __init__(self, options): global stream; stream = options.stream; at("constructor")
    def handle(self, event): at(type(event).__name__)
""",
    "publishers": """
class Plugin(Publisher):
    def __init__(self, given): global target; target = given; at("constructor")
    def put(self, name, file): at("put"); at(file.name)
""",
}
JOBS = {
    "runners": "run: ['true'], suite: acme",
    "agents": "agent: {vendor: acme, prompt: Tidy}, assertions: rules.yaml",
}
TOP_LEVEL = {"reporters": "reporters: acme", "publishers": "publish: {to: 'acme://store', token: KEY}"}
JOB_CALLS = [
    ("runners", "list_tests"),
    ("runners", "command_for"),
    ("runners", "read_cases"),
    ("agents", "command_for"),
    ("agents", "parse_event"),
]
RUN_CALLS = [
    ("reporters", "JobStarted"),
    ("reporters", "RunFinished"),
    ("publishers", "put"),
    ("publishers", "result.json"),
]
WITH_SHORT_UPLOAD_LIMIT = [
    sys.executable,
    "-c",
    "from lanes.engine import cancellation; cancellation.MAX_UPLOAD_SECONDS_AFTER_STOP = 0.5\n"
    "from lanes.cli import console; console()",
]


@pytest.fixture
def plugin(project, install):
    """Return a function that sets up a project whose plugin executes `action` at `place`, and returns the variables."""

    def set_up(group, place="", action="", keys="", without=None):
        lines = SOURCES[group].splitlines()
        source = "\n".join(line for line in lines if f"def {without}(" not in line)
        project.write("rules.yaml", "name: rules\ntrajectory:\n  - {type: absence, tools: [delete]}\n")
        job = JOBS.get(group, "run: ['true']")
        project.jobs(f"a: {{{job}, secrets: KEY, {keys}}}", top=TOP_LEVEL.get(group, ""))
        return install(group, f"PLACE, ACTION = {place!r}, {action!r}\n{PRELUDE}{source}") | {"KEY": SECRET}

    return set_up


def assert_children_ended(project):
    for pid in map(int, (project / "children").read_text().split()):
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("group", "method"),
    [*JOB_CALLS[:2], *JOB_CALLS[3:], ("reporters", "handle"), ("publishers", "put")],
)
def test_a_required_method_cannot_be_inherited_from_the_protocol(project, plugin, group, method):
    run = project.lanes("run", "main/a", env=plugin(group, without=method), expect=2 if group == "reporters" else 1)
    assert NAMED in run.output
    assert method in run.output


@pytest.mark.parametrize(("group", "place"), [*JOB_CALLS, ("runners", "constructor")])
def test_the_jobs_timeout_ends_a_hanging_call(project, plugin, group, place):
    job = project.run("main/a", env=plugin(group, place, "hang()", keys="timeout: 1s")).job("main/a")
    assert job["outcome"] == "inconclusive"
    assert "timed out" in job["reason"]
    assert NAMED in job["reason"]
    assert_children_ended(project)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["SIGTERM", "SIGKILL"])
@pytest.mark.parametrize(("group", "place"), [JOB_CALLS[0], JOB_CALLS[-1], *RUN_CALLS[2:]])
def test_a_stop_ends_a_hanging_call(project, plugin, group, place, number):
    env = plugin(group, place, "hang()")
    run = project.start("run", "main/a", "--out", "out", env=env, program=WITH_SHORT_UPLOAD_LIMIT)
    project.wait_for("hanging")
    run.signal(number)
    run.wait_for_guardian()
    assert NAMED in (project / "out/result.json").read_text()
    assert_children_ended(project)


def test_a_stop_ends_a_reporter_that_hangs_only_after_a_slow_teardown(project, plugin):
    env = plugin("reporters", "RunFinished", "hang()", keys="setup: echo yes > started; sleep 60, teardown: sleep 4")
    run = project.start("run", "--out", "out", env=env)
    project.wait_for("started")
    run.signal(signal.SIGTERM)
    run.wait(143)
    assert f"{NAMED} did not return" in (project / "out/result.json").read_text()
    assert_children_ended(project)


def test_a_stop_ends_a_reporter_that_retries_after_every_timeout(project, plugin):
    run = project.start("run", "--out", "out", env=plugin("reporters", "JobFinished", "retry_forever()"))
    project.wait_for("hanging")
    run.signal(signal.SIGTERM)
    run.wait(143)
    assert f"{NAMED} did not return" in (project / "out/result.json").read_text()
    assert_children_ended(project)


def test_a_publisher_that_crashes_leaves_no_process_and_is_not_waited_for(project, plugin):
    # The forked process keeps Lanes' pipes open, and leaves the publisher's session.
    action = """
child = os.fork()
if not child: os.setsid(); time.sleep(300)
print(child, file=open('children', 'a'), flush=True)
time.sleep(0.2)
os.kill(os.getpid(), 9)
"""
    run = project.run(env=plugin("publishers", "result.json", action), expect=1)
    assert f"{NAMED} ended its process" in run.output
    assert_children_ended(project)


def test_a_runner_still_reads_the_results_of_a_stopped_job(project, plugin):
    env = plugin("runners")
    project.jobs("a: {run: echo yes > started; sleep 60, suite: acme}")
    run = project.start("run", "--out", "out", env=env)
    project.wait_for("started")
    run.signal(signal.SIGTERM)
    run.wait(143)
    assert 'name="a"' in (project / "out/junit.xml").read_text()


@pytest.mark.parametrize("new_session", [False, True])
def test_a_publishers_background_process_is_ended(project, plugin, new_session):
    start = f"subprocess.Popen(['sleep', '300'], start_new_session={new_session})"
    project.run(env=plugin("publishers", "put", f"print({start}.pid, file=open('children', 'a'))"), expect=0)
    assert_children_ended(project)


@pytest.mark.parametrize(("group", "place"), [*JOB_CALLS, *RUN_CALLS, ("reporters", "constructor")])
def test_a_plugins_output_is_masked(project, plugin, group, place):
    run = project.run("main/a", env=plugin(group, place, "leak()"), expect=0)
    log = (run.job_folder("main/a") / "output.log").read_text()
    is_in_slot = (group, place) in JOB_CALLS or place == "put"
    for word in ("printed", "logged", "child-out", "child-err"):
        assert f"{word} ***" in (log if is_in_slot else run.output)
    assert SECRET not in run.output + log


@pytest.mark.parametrize("group", SOURCES)
def test_a_secret_that_a_plugin_prints_on_import_is_not_shown(project, plugin, group):
    assert SECRET not in project.run("main/a", env=plugin(group, "import", "leak()"), expect=0).output


def test_lanes_publish_masks_the_secrets_of_jobs_too(project, plugin):
    env = plugin("publishers", "put", "leak()")
    project.jobs("a: {run: 'true', secrets: KEY}", top="publish: 'acme://store'")
    project.run(env=env, expect=0)
    assert "printed ***" in project.lanes("publish", env=env, expect=0).output


def test_the_token_is_not_in_the_repr_of_the_target(project, plugin):
    project.run(env=plugin("publishers", "put", "print(target, file=open('seen', 'w'))"), expect=0)
    assert "acme://store" in (project / "seen").read_text()
    assert SECRET not in (project / "seen").read_text()


def test_a_reporters_stream_is_masked_and_its_own_to_close(project, plugin):
    action = "stream.write('wrote ' + os.environ['KEY']); stream.close(); sys.stdout.close()"
    run = project.run(env=plugin("reporters", "RunStarted", action), expect=0)
    assert "wrote ***" in run.stdout
    assert "passed" in run.stdout


@pytest.mark.parametrize("action", ["raise asyncio.CancelledError", "raise KeyboardInterrupt", "os._exit(0)"])
@pytest.mark.parametrize(("group", "place"), [JOB_CALLS[0], JOB_CALLS[-1], *RUN_CALLS[1:]])
def test_every_way_out_of_a_call_is_blamed_on_the_plugin(project, plugin, group, place, action):
    run = project.run("main/a", env=plugin(group, place, action), expect=1)
    assert run.result["outcome"] != "passed"
    assert NAMED in run.output
    assert "a bug in Lanes" not in run.output


def test_a_publisher_that_crashes_its_process_makes_the_run_red(project, plugin):
    run = project.run(env=plugin("publishers", "result.json", "os.kill(os.getpid(), 9)"), expect=1)
    assert NAMED in run.result["problems"][0]


def test_a_process_that_a_plugin_forks_can_still_exit(project, plugin):
    action = "assert os.waitstatus_to_exitcode(os.waitpid(os.fork() or os._exit(7), 0)[1]) == 7"
    project.run(env=plugin("reporters", "RunFinished", action), expect=0)
