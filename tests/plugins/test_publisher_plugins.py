import signal

import pytest

TOKEN = "t0ken-value-0123456789"
STORE = "self.folder.mkdir(exist_ok=True); (self.folder / file.name).write_bytes(file.read_bytes())"


def publisher(put=STORE, close="pass"):
    return f"""
    class Plugin:
        def __init__(self, target):
            self.folder = target.root / target.url.removeprefix("acme://")
            self.token = target.token

        def put(self, name, file):
            {put}

        def close(self):
            {close}
    """


def published(project):
    return sorted(path.suffix for path in (project / "store").iterdir())


@pytest.mark.parametrize(
    ("source", "says"),
    [
        (publisher(put="raise RuntimeError(self.token)"), "failed in put: RuntimeError"),
        (publisher(put="sys.exit(0)"), "sys.exit(0)"),
        (publisher(put="return False"), "type bool"),
        (publisher(close="raise LanesError('the bucket is full')"), "failed in close: the bucket is full"),
    ],
)
def test_a_failing_publisher_is_named_and_makes_the_run_red(project, install, source, says):
    project.jobs("a: {run: 'true'}", top="publish: {to: 'acme://store', token: KEY}")
    env = install("publishers", source) | {"KEY": TOKEN}
    run = project.run(env=env, expect=1)
    assert "'acme' (from acme-tools 2.5)" in run.result["problems"][0]
    assert says in run.result["problems"][0]
    again = project.lanes("publish", env=env, expect=1)
    assert says in again.stderr
    assert TOKEN not in run.output + again.output + str(run.result)


def test_a_publisher_cannot_change_the_runs_files(project, install):
    project.jobs("a: {run: 'false'}", top="publish: 'acme://store'")
    run = project.run(env=install("publishers", publisher(put="file.write_text('{}')")), expect=1)
    assert run.result["outcome"] == "failed"


def test_a_finished_run_can_be_published_through_a_plugin(project, install):
    project.jobs("a: {run: 'true'}")
    project.run(expect=0)
    project.jobs("a: {run: 'true'}", top="publish: 'acme://store'")
    project.lanes("publish", env=install("publishers", publisher()), expect=0)
    assert published(project) == [".html", ".json", ".xml", ".zip"]


def test_crash_recovery_publishes_through_a_plugin(project, install):
    project.jobs("a: {run: echo yes > started; sleep 60}", top="publish: 'acme://store'")
    run = project.start("run", env=install("publishers", publisher()))
    project.wait_for("started")
    run.signal(signal.SIGKILL)
    run.wait_for_guardian()
    assert published(project) == [".html", ".json", ".xml", ".zip"]


def test_a_file_url_names_a_folder(project):
    project.jobs("a: {run: 'true'}", top=f"publish: '{(project / 'my runs').as_uri()}'")
    run = project.run(expect=0)
    assert (project / "my runs" / run.result["id"] / "result.json").is_file()
