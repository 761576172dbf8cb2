import json
import os
import random
import signal
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import boto3
import pytest

from lanes.config.model.publish_settings import Publish
from lanes.errors import LanesError
from lanes.publish.upload import publish_job
from tests.publish.s3_server import KEY_ID, KEYS, SECRET_KEY, isolated_aws_settings, serving_s3
from tests.publish.server import running, serving

TO = "s3://results/ci/app"
SESSION_TOKEN = "FwoGZXIvYXdzEJr7TnB5yHcZk3Jq8vXw2L"


@pytest.fixture(autouse=True)
def use_endpoint(monkeypatch):
    """Hide this machine's AWS settings. The result is a function that points boto3 at a server on loopback."""

    def use(endpoint):
        for name, value in isolated_aws_settings(endpoint).items():
            monkeypatch.setenv(name, value)

    for name in list(os.environ):
        if name.startswith("AWS_"):
            monkeypatch.delenv(name)
    use("http://127.0.0.1:1")
    return use


@pytest.fixture
def s3(tmp_path, use_endpoint):
    with serving_s3(tmp_path / "s3") as server:
        use_endpoint(server.endpoint)
        yield server


@pytest.fixture
def scripted(server, use_endpoint, monkeypatch):
    """A plain HTTP server in the place of S3, for the answers that a healthy server does not give."""
    use_endpoint(server.url)
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    return server


def send(job, to=TO, **options):
    publish_job(Publish(to=to), job.parents[2], job.parents[1], "r1", "jobs/unit", **options)


def published_result(s3, run):
    return json.loads((s3.bucket / "ci/app" / run.result["id"] / "result.json").read_text())


@pytest.mark.parametrize(("to", "prefix"), [("s3://results", ""), ("S3://results/a b/c/", "a b/c/")])
def test_small_empty_and_multipart_files_arrive_with_their_types(s3, job, monkeypatch, to, prefix):
    files = {"a #1?%é+.png": b"image", "empty.webm": b"", "large.mp4": random.Random(0).randbytes(20 * 2**20)}
    for name, data in files.items():
        (job / "artifacts" / name).write_bytes(data)
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)

    send(job, to)

    stored = s3.bucket / prefix / "r1/jobs"
    assert {path.name: path.read_bytes() for path in (stored / "unit/artifacts").iterdir()} == files
    with zipfile.ZipFile(stored / "unit.zip") as archive:
        assert archive.read("artifacts/large.mp4") == files["large.mp4"]
    client = boto3.Session().client("s3")
    image = client.head_object(Bucket="results", Key=f"{prefix}r1/jobs/unit/artifacts/a #1?%é+.png")
    assert image["ContentType"] == "image/png"


def test_only_a_job_that_declares_the_credentials_gets_them_and_no_log_shows_them(project, s3):
    project.jobs(
        """
        plain: {run: env > plain.env}
        declares: {run: 'echo "key=$AWS_SECRET_ACCESS_KEY"', secrets: [AWS_SECRET_ACCESS_KEY]}
        """,
        top=f"publish: {TO}",
    )
    credentials = KEYS | {"AWS_SESSION_TOKEN": SESSION_TOKEN}

    run = project.run(expect=0, env=credentials)

    assert published_result(s3, run) == run.result
    inherited = (project / "plain.env").read_text()
    assert "AWS_ENDPOINT_URL=" in inherited
    assert [name for name in credentials if name in inherited] == []
    with zipfile.ZipFile(s3.bucket / "ci/app" / run.result["id"] / "jobs/main-declares.zip") as archive:
        assert b"key=***\n" in archive.read("output.log")


def test_a_token_publishes_and_leaves_the_jobs_their_own_aws_variables(project, s3):
    project.jobs("a: {run: env > a.env}", top=f"publish: {{to: '{TO}', token: STORE}}")
    env = {"STORE": f"{KEY_ID}:{SECRET_KEY}", "AWS_ACCESS_KEY_ID": "other", "AWS_SECRET_ACCESS_KEY": "other"}

    run = project.run(expect=0, env=env)

    assert published_result(s3, run) == run.result
    assert "AWS_ACCESS_KEY_ID=other" in (project / "a.env").read_text()
    assert SECRET_KEY not in (project / "a.env").read_text()


def test_a_profile_gives_the_credentials(project, s3, tmp_path):
    (tmp_path / "keys").write_text(f"[ci]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET_KEY}\n")
    project.jobs("a: {run: 'true'}", top=f"publish: {TO}")
    run = project.run(expect=0, env={"AWS_SHARED_CREDENTIALS_FILE": tmp_path / "keys", "AWS_PROFILE": "ci"})
    assert published_result(s3, run) == run.result


class TokenService(BaseHTTPRequestHandler):
    """Answers AssumeRoleWithWebIdentity: it gives the S3 server's keys for the identity token `signed-identity`."""

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        is_trusted = form["WebIdentityToken"] == ["signed-identity"]
        self.send_response(200 if is_trusted else 403)
        self.end_headers()
        granted = f"""<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
            <AccessKeyId>{KEY_ID}</AccessKeyId><SecretAccessKey>{SECRET_KEY}</SecretAccessKey>
            <SessionToken>{SESSION_TOKEN}</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
            </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"""
        refused = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>No.</Message></Error></ErrorResponse>"
        self.wfile.write((granted if is_trusted else refused).encode())

    def log_message(self, *_):
        pass


def test_a_web_identity_assumes_a_role_and_stays_away_from_the_jobs(project, s3, tmp_path):
    project.jobs("a: {run: env > a.env}", top=f"publish: {TO}")
    with running(ThreadingHTTPServer(("127.0.0.1", 0), TokenService)) as token_service:
        env = {
            "AWS_ENDPOINT_URL_STS": f"http://127.0.0.1:{token_service.server_port}",
            "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/publisher",
            "AWS_WEB_IDENTITY_TOKEN_FILE": tmp_path / "identity",
        }
        (tmp_path / "identity").write_text("forged-identity")
        refused = project.run(expect=1, env=env)
        assert "AccessDenied" in refused.result["problems"][0]

        (tmp_path / "identity").write_text("signed-identity")
        run = project.run(expect=0, env=env)

    assert published_result(s3, run) == run.result
    assert "AWS_WEB_IDENTITY_TOKEN_FILE" not in (project / "a.env").read_text()


def test_a_wrong_key_makes_the_run_red_and_the_upload_can_be_repeated(project, s3):
    project.jobs("a: {run: 'true'}", top=f"publish: {TO}")
    run = project.run(expect=1, env=KEYS | {"AWS_SECRET_ACCESS_KEY": "wrong-" + SECRET_KEY})
    assert "SignatureDoesNotMatch" in run.output
    assert list(s3.bucket.iterdir()) == []

    project.lanes("publish", expect=0, env=KEYS)
    assert published_result(s3, run)["outcome"] == "error"


def test_crash_recovery_publishes_to_the_bucket(project, s3):
    project.jobs("a: {run: echo yes > started; sleep 60, artifacts: started}", top=f"publish: {TO}")
    run = project.start("run", env=KEYS)
    project.wait_for("started")
    run.signal(signal.SIGKILL)
    run.wait_for_guardian()
    assert published_result(s3, run)["exit_code"] == 128 + signal.SIGKILL
    with zipfile.ZipFile(s3.bucket / "ci/app" / run.result["id"] / "jobs/main-a.zip") as archive:
        assert archive.read("artifacts/started") == b"yes\n"


@pytest.mark.parametrize(
    ("keys", "env", "says"),
    [
        ("", {}, "no AWS credentials were found"),
        ("", {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "no AWS credentials were found"),
        ("", KEYS | {"AWS_SECRET_ACCESS_KEY": "${{ secrets.KEY }}"}, "it is still a reference"),
        ("", KEYS | {"AWS_ENDPOINT_URL": "no address"}, "Invalid endpoint"),
        ("if_missing: skip", {"AWS_ACCESS_KEY_ID": KEY_ID}, "Partial credentials"),
        ("if_missing: skip", {"AWS_PROFILE": "misspelt"}, "(misspelt) could not be found"),
        ("token: STORE", {"STORE": SECRET_KEY}, "has the form ACCESS_KEY_ID:SECRET_ACCESS_KEY"),
    ],
)
def test_unusable_settings_fail_the_preflight(project, keys, env, says):
    project.jobs("a: {run: touch ran}", top=f"publish: {{to: '{TO}', {keys}}}")
    refused = project.run(expect=2, env=env)
    assert says in refused.stderr
    assert SECRET_KEY not in refused.output
    assert not (project / "ran").exists()


def test_if_missing_skip_publishes_only_with_credentials(project, s3):
    project.jobs("a: {run: 'true'}", top=f"publish: {{to: '{TO}', if_missing: skip}}")
    project.run(expect=0)
    assert list(s3.bucket.iterdir()) == []
    assert "publishing: there are no credentials" in project.lanes("doctor", expect=0).output
    assert "no AWS credentials were found" in project.lanes("publish", expect=2).stderr

    run = project.run(expect=0, env=KEYS)
    assert published_result(s3, run) == run.result


def test_if_missing_run_publishes_anonymously(project, tmp_path, use_endpoint):
    project.jobs("a: {run: 'true'}", top=f"publish: {{to: '{TO}', if_missing: run}}")
    with serving_s3(tmp_path / "s3", anonymous=True) as s3:
        use_endpoint(s3.endpoint)
        run = project.run(expect=0)
    assert published_result(s3, run) == run.result


def test_a_key_from_a_file_is_masked_in_an_error(scripted, job, tmp_path, monkeypatch):
    (tmp_path / "keys").write_text(f"[default]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET_KEY}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    for name in KEYS:
        monkeypatch.delenv(name)
    scripted.answer = lambda _: 403
    scripted.reply_body = f"<Error><Code>Denied</Code><Message>{SECRET_KEY} is revoked</Message></Error>".encode()
    with pytest.raises(LanesError, match=r": \*\*\* is revoked"):
        send(job)


@pytest.mark.parametrize(("status", "tries"), [(503, 3), (403, 1)])
def test_tries_are_bounded(scripted, job, status, tries):
    scripted.answer = lambda _: status
    with pytest.raises(LanesError, match=f"{status}.*lanes publish"):
        send(job)
    assert len(scripted.puts) == tries


def test_a_redirect_is_not_followed(scripted, job):
    with serving() as other:
        scripted.answer = lambda _: (307, {"Location": other.url, "x-amz-bucket-region": "eu-west-1"})
        with pytest.raises(LanesError, match="307"):
            send(job)
        assert other.puts == []


def test_a_silent_server_costs_no_more_than_the_time_given(scripted, job):
    scripted.answer = lambda _: scripted.closing.wait() and None
    with pytest.raises(LanesError, match="did not finish in the time"):
        send(job, seconds=0.3)


@pytest.mark.parametrize("to", ["s3://", "s3:///runs", "s3://server:9000/results", "s3://results/runs?region=x"])
def test_a_url_that_is_not_a_bucket_and_a_prefix_is_refused(to):
    with pytest.raises(ValueError, match="s3://BUCKET/PREFIX"):
        Publish(to=to)
