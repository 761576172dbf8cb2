import random

import pytest

from lanes.results import Case, Scope
from tests.ci.github.api_server import TOKEN
from tests.ci.github.comments_server import HEAD, add_comment, comments_server
from tests.ci.github.runner import Step
from tests.ci.github.test_step_summary import Page
from tests.report.awkward import awkward_texts
from tests.report.replay import finished_job, finished_run


@pytest.fixture
def github(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with comments_server(tmp_path_factory.mktemp("event") / "event.json") as server:
        yield server


@pytest.fixture
def report(tmp_path, monkeypatch, github, step_of):
    """Reports a run with one job in a checkout at `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    job = finished_job(tmp_path)

    def report_run(outcome="passed", environ=(), result=(), **request):
        job.outcome = outcome
        environ = github.environ | {"GITHUB_WORKSPACE": str(tmp_path)} | dict(environ)
        return step_of(finished_run([job], **dict(result)), environ, github_comment=True, **request)

    return report_run


def bodies(github):
    return [comment["body"] for comment in github.comments]


def test_a_later_run_updates_the_comment(github, report):
    report("failed")
    [first] = bodies(github)
    assert "Lanes: failed" in first
    assert HEAD[:12] in Page(first).code
    assert "(https://github.example/owner/name/actions/runs/99)" in first
    assert "lanes:" not in Page(first).prose

    step = report("passed", {"GITHUB_RUN_ID": "100"})
    [second] = bodies(github)
    assert "Lanes: passed" in second
    assert "/runs/100)" in second
    assert step.commands == []


def test_only_the_visible_comments_of_this_account_and_command_change_on_any_page(github, report):
    report("failed")
    old = github.comments.pop()["body"]
    others = [{"own": False}, {"minimized": True}, {"body": f"```\n{old}\n```"}, {"body": "Thanks", "own": False}]
    chance = random.Random(1)
    for own_count in (0, 1, 1, 1, 2, 3):
        kinds = chance.choices(others, k=chance.choice([99, 100, 101, 350])) + [{}] * own_count
        chance.shuffle(kinds)
        github.comments.clear()
        for kind in kinds:
            add_comment(github, **{"body": old} | kind)
        report("passed")
        updated = [index for index, body in enumerate(bodies(github)) if "Lanes: passed" in body]
        assert updated == ([index for index, kind in enumerate(kinds) if not kind] or [len(kinds)])


def test_each_project_workflow_and_selection_has_its_own_comment(tmp_path, monkeypatch, github, report):
    (tmp_path / "other").mkdir()
    commands = [
        {},
        {"targets": ("lint",)},
        {"shard": (1, 2)},
        {"pythons": ("3.12",)},
        {"matrix": {"click": ("8",)}},
        {"filters": ("slow",)},
        {"result": {"scope": Scope(os="macos")}},
        {"environ": {"GITHUB_JOB": "other"}},
        {"environ": {"GITHUB_WORKFLOW_REF": "owner/name/.github/workflows/other.yml@refs/pull/7/merge"}},
    ]
    for folder in (tmp_path, tmp_path / "other") * 2:
        monkeypatch.chdir(folder)
        for command in commands:
            report(**command)
    assert len(set(bodies(github))) == len(github.comments) == 2 * len(commands)


def test_a_merge_keeps_its_comment_whichever_results_arrived(github, report):
    report("failed", result={"merged": []})
    report("passed", result={"merged": ["one"], "scope": Scope(os="linux", lanes=["main"])}, targets=("main",))
    assert len(github.comments) == 1


def test_an_enterprise_server_has_other_paths(github, report):
    github.rest_path, github.graphql_path = "/api/v3", "/api/graphql"
    report(environ={"GITHUB_API_URL": github.environ["GITHUB_API_URL"] + "/api/v3"})
    assert len(github.comments) == 1


@pytest.mark.parametrize(
    "command",
    [
        {"for_merge": True},
        {"result": {"outcome": "cancelled", "exit_code": 130, "signal": 2}},
        {"environ": {"GITHUB_EVENT_NAME": "pull_request_target"}, "result": {"scope": Scope(commit="a" * 40)}},
    ],
)
def test_a_run_without_a_verdict_on_the_pull_request_sends_nothing(github, report, command):
    assert report(**command).commands == []
    assert github.requests == 0


@pytest.mark.parametrize("payload", [b'{"ref": "refs/heads/main"}', b'{"pull_request": {}}', b"[]", b"\xff"])
def test_an_event_without_a_pull_request_sends_nothing(tmp_path, github, report, payload):
    (tmp_path / "push.json").write_bytes(payload)
    step = report(environ={"GITHUB_EVENT_PATH": str(tmp_path / "push.json")})
    assert (github.requests, step.commands) == (0, [])
    assert "has no pull request" in step.lines[-1]


def test_a_superseded_run_leaves_the_comment_alone(github, report):
    report("failed")
    before = bodies(github)
    github.head = "c" * 40
    assert "has a newer commit" in report("passed").lines[-1]
    assert bodies(github) == before


@pytest.mark.parametrize(
    ("refusals", "lost_answers"),
    [
        ({}, {1}),
        ({}, {2}),
        ({2: (502, {})}, set()),
        ({1: (403, {"Retry-After": 0}), 3: (429, {"Retry-After": 0})}, set()),
    ],
)
def test_a_passing_fault_leaves_exactly_one_comment(github, report, refusals, lost_answers):
    github.refusals, github.lost_answers = dict(refusals), lost_answers
    assert report().commands == []
    assert len(github.comments) == 1


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((403, {}), "pull-requests: write"),
        ((429, {"Retry-After": 3600}), "answered 429"),
        ((429, {"Retry-After": "tomorrow"}), "no usable answer"),
        ((403, {"X-RateLimit-Remaining": 0}), "no usable answer"),
        ((500, {}, f"Bearer {TOKEN}\n::error::forged".encode()), "Bearer ***"),
        ((200, {}, b"<html>\xff"), "no usable answer"),
        ((200, {}, b"[]"), "no usable answer"),
        ((200, {}, b'{"data": ' + b"[" * 100_000), "no usable answer"),
        ((200, {}, {"data": {"repository": None}}), "no usable answer"),
        ((200, {"Content-Length": 1000}), "no usable answer"),
        ((200, {"Content-Encoding": "gzip"}), "no usable answer"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
@pytest.mark.parametrize("failing_requests", [(1, 2), (2, 4)], ids=["listing", "writing"])
def test_any_other_answer_is_only_a_notice(github, report, answer, cause, failing_requests):
    github.refusals = dict.fromkeys(failing_requests, answer)
    [(name, _, text)] = report().commands
    assert name == "notice"
    assert cause in text
    assert TOKEN not in text
    assert github.comments == []


def test_a_list_that_fails_or_never_ends_creates_no_comment(github, report):
    assert "Could not resolve" in report(environ={"GITHUB_REPOSITORY": "owner/other"}).all("notice")[0]["data"]
    for _ in range(3001):
        add_comment(github, "Thanks", own=False)
    assert "pages of comments" in report().all("notice")[0]["data"]
    assert len(github.comments) == 3001


def test_the_token_follows_no_redirect(github, report, server):
    github.refusals = {2: (307, {"Location": server.environ["GITHUB_API_URL"]})}
    assert "answered 307" in report().all("notice")[0]["data"]
    assert server.requests == 0


def test_a_long_summary_is_cut_to_the_limit(tmp_path, github, step_of):
    text = "\n".join(["x" * 300] * 30)
    cases = [Case(name=f"test_{n}", status="failed", message=text, details=text, line=n + 1) for n in range(40)]
    step_of(finished_run([finished_job(tmp_path, cases=cases)]), github.environ, github_comment=True)
    [body] = bodies(github)
    assert "There is more than fits here" in Page(body).prose


def test_the_names_in_a_command_stay_text(github, report):
    report(targets=("plain",))
    plain = Page(github.comments.pop()["body"])
    for text in ["@octocat #1 -->", *awkward_texts(20)]:
        report(targets=(f"x{text}y",))
        page = Page(github.comments.pop()["body"])
        assert (page.tags, page.prose) == (plain.tags, plain.prose), repr(text)


def test_a_real_run_and_its_merge_comment_without_their_secrets(project, github):
    project.jobs(r"""
        loud:
          run: printf '@octocat %s open\033[Asesame token=%s\n' "$WORD" "${GITHUB_TOKEN-unset}"; exit 1
          secrets: [WORD]
    """)
    env = github.environ | {"GITHUB_WORKSPACE": project.root, "WORD": "opensesame"}
    run = project.run("--github-comment", env=env, expect=1)
    [body] = bodies(github)
    assert "@octocat *** *** token=unset\n" in Page(body).code
    assert "@" not in Page(body).prose

    project.lanes("merge", run.folder, "--out", "merged", "--github-comment", env=env | {"GITHUB_JOB": "m"}, expect=1)
    assert "Lanes: failed" in bodies(github)[1]


def test_a_fork_stays_green(project, github):
    project.jobs("hello: {run: echo hello}")
    github.refusals = {2: (403, {})}
    [notice] = Step(project.run("--github-comment", env=github.environ, expect=0).stdout).all("notice")
    assert notice["title"] == "No pull request comment"
    assert "--github-comment" in project.run("--github-comment", "--ci", "none", expect=2).stderr
