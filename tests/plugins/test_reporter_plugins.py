import pytest

SECRET = "s3cr3t-value-0123456789"


def reporter(body, on="RunFinished", define="def"):
    return f"""
    class Plugin:
        def __init__(self, options):
            self.stream = options.stream

        {define} handle(self, event):
            if isinstance(event, {on}):
                {body}
    """


@pytest.mark.parametrize(
    ("source", "says"),
    [
        (reporter("raise KeyError('oops')", on="JobStarted"), "KeyError: 'oops'"),
        (reporter("sys.exit(0)", on="RunStarted"), "sys.exit(0)"),
        (reporter("sys.exit(0)"), "sys.exit(0)"),
        (reporter("return False"), "type bool"),
        (reporter("pass", define="async def"), "type coroutine"),
    ],
)
def test_a_failing_reporter_is_named_and_makes_the_run_red_after_all_jobs(project, install, source, says):
    project.jobs("a: {run: 'true'}")
    run = project.run("--reporter", "acme", env=install("reporters", source), expect=1)
    assert run.outcomes == {"main/a": "passed"}
    [problem] = run.result["problems"]
    assert problem.startswith("the reporter plugin 'acme' (from acme-tools 2.5)")
    assert says in problem
    assert problem in run.stdout


def test_a_file_that_a_reporter_leaves_open_is_written_at_exit(project, install):
    source = """
    LOG = open("events.txt", "w")

    class Plugin:
        def __init__(self, options): pass

        def handle(self, event):
            if isinstance(event, RunFinished):
                LOG.write(event.result.outcome)
    """
    project.jobs("a: {run: 'true'}")
    project.run("--reporter", "acme", env=install("reporters", source), expect=0)
    assert (project / "events.txt").read_text() == "passed"


def test_a_reporter_cannot_change_the_result_that_it_is_shown(project, install):
    source = """
    class Plugin:
        def __init__(self, options): pass

        def handle(self, event):
            if isinstance(event, JobFinished):
                event.result.outcome = "passed"
            if isinstance(event, RunFinished):
                event.result.jobs.clear()
                event.result.exit_code = 0
                print("tampered")
    """
    project.jobs("a: {run: 'false'}", top="reporters: acme")
    run = project.run(env=install("reporters", source), expect=1)
    assert "tampered" in run.stdout
    assert run.outcomes == {"main/a": "failed"}


def test_a_reporter_gets_masked_text_and_its_own_error_is_masked(project, install):
    source = reporter(
        "open('seen', 'a').write(repr(event)); assert not isinstance(event, RunFinished), os.environ['KEY']",
        on="object",
    )
    project.write("fail.sh", """echo "<testsuite><testcase name='$KEY'><failure/></testcase></testsuite>" > j.xml""")
    project.jobs("a: {run: sh fail.sh; exit 1, junit: j.xml, secrets: KEY}")
    run = project.run("--reporter", "acme", env=install("reporters", source) | {"KEY": SECRET}, expect=1)
    seen = (project / "seen").read_text()
    assert "Case(" in seen
    assert "AssertionError" in run.stdout
    assert SECRET not in seen + run.output + str(run.result)


@pytest.mark.parametrize(("top", "flags"), [("reporters: [acme]", []), ("", ["--reporter", "acme"])])
def test_a_merge_reports_through_a_plugin(project, install, top, flags):
    project.jobs("a: {run: 'true'}", top=top)
    project.write("in.xml", "<testsuite><testcase name='t'/></testsuite>")
    env = install("reporters", reporter("print('plugin saw', event.result.tests.total, file=self.stream)"))
    assert "plugin saw 1" in project.lanes("merge", "in.xml", "--out", "out", *flags, env=env, expect=0).stdout


def test_a_reporter_that_cannot_be_created_leaves_the_earlier_run_in_out_alone(project, install):
    project.jobs("a: {run: 'true'}")
    project.run("--out", "out", expect=0)
    earlier = (project / "out/result.json").read_text()
    project.run("--out", "out", "--reporter", "acme", env=install("reporters", "def Plugin(): pass"), expect=2)
    assert (project / "out/result.json").read_text() == earlier
