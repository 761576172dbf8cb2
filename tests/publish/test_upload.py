import base64
import hashlib
import os
import zipfile

import pytest

from lanes.config.model.publish_settings import Publish
from lanes.engine.cancellation import Stopped
from lanes.errors import LanesError
from lanes.publish import http_publisher
from lanes.publish.upload import publish_job, publish_reports
from tests.publish.server import serving

TOKEN = "tok_Zk3Jq8vXw2Lr7TnB5yHc"
ZIP = "r1/jobs/unit.zip"


@pytest.fixture
def store(server, monkeypatch):
    monkeypatch.setenv("STORE_TOKEN", TOKEN)
    monkeypatch.setattr(http_publisher, "PAUSES", (0, 0))
    return server


def send(job, to, **options):
    target = Publish(to=to, token="STORE_TOKEN" if "://" in to else None)
    publish_job(target, job.parents[2], job.parents[1], "r1", "jobs/unit", **options)


def test_a_job_goes_as_one_zip_with_images_and_videos_also_loose(store, job):
    files = {"artifacts/a #1?%é.PNG": b"image", "artifacts/empty.webm": b"", "artifacts/app.whl": b"wheel"}
    for name, data in files.items():
        (job / name).write_bytes(data)
        os.utime(job / name, (0, 0))
    send(job, store.url + "/")
    assert store.unzipped(ZIP) == {**files, "output.log": b"said"}
    assert set(store.files) == {ZIP, "r1/jobs/unit/artifacts/a #1?%é.PNG", "r1/jobs/unit/artifacts/empty.webm"}
    headers = dict(store.puts)["r1/jobs/unit/artifacts/a #1?%é.PNG"]
    assert headers["Content-Type"] == "image/png"
    assert headers["X-Checksum-Sha256"] == hashlib.sha256(b"image").hexdigest()


def test_a_folder_gets_the_same_layout_and_no_linked_file(job, tmp_path):
    (tmp_path / "private.png").write_text("private")
    (job / "artifacts/file.png").symlink_to(tmp_path / "private.png")
    (job / "artifacts/folder").symlink_to(tmp_path)
    (job / "artifacts/..\\up").touch()
    send(job, "published")
    assert os.listdir(tmp_path / "published/r1/jobs") == ["unit.zip"]
    with zipfile.ZipFile(tmp_path / "published" / ZIP) as archive:
        assert archive.namelist() == ["artifacts/..%5Cup", "output.log"]


def test_the_result_is_the_last_report_to_go(store, tmp_path):
    for name in ("result.json", "junit.xml", "report.html", "other"):
        (tmp_path / name).write_text(name)
    publish_reports(Publish(to=store.url), tmp_path, tmp_path, "r1")
    *others, last = [name for name, _ in store.puts]
    assert (sorted(others), last) == (["r1/junit.xml", "r1/report.html"], "r1/result.json")


@pytest.mark.parametrize(
    ("token", "header"),
    [(TOKEN + "\n", f"Bearer {TOKEN}"), ("me:word", "Basic " + base64.b64encode(b"me:word").decode())],
)
def test_the_token_is_sent_whatever_netrc_says(store, job, tmp_path, monkeypatch, token, header):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login other password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("STORE_TOKEN", token)
    send(job, store.url)
    assert store.puts[0][1]["Authorization"] == header


def test_passing_trouble_is_tried_again_with_the_whole_file(store, job):
    answers = iter([None, 503, 201])
    store.answer = lambda _: next(answers)
    send(job, store.url)
    assert store.unzipped(ZIP) == {"output.log": b"said"}


@pytest.mark.parametrize(("status", "tries", "says"), [(500, 3, "500"), (401, 1, "check the token"), (404, 1, "404")])
def test_tries_are_bounded(store, job, status, tries, says):
    store.answer = lambda _: status
    with pytest.raises(LanesError, match=f"{says}.*lanes publish"):
        send(job, store.url)
    assert len(store.puts) == tries


def test_a_silent_server_costs_no_more_than_the_time_given(store, job):
    store.answer = lambda _: store.closing.wait() and None
    with pytest.raises(LanesError, match="time"):
        send(job, store.url, seconds=0.3)


def test_a_redirect_is_not_followed(store, job):
    with serving() as other:
        store.answer = lambda _: (307, {"Location": f"{other.url}/{TOKEN}"})
        with pytest.raises(LanesError, match=r"repo/\*\*\*; Lanes follows no redirect"):
            send(job, store.url)
        assert other.puts == []


def test_a_store_that_forbids_overwriting_accepts_a_repeat_but_no_change(store, job):
    store.answer = lambda name: 400 if name in store.files else 201
    send(job, store.url)
    send(job, store.url)
    (job / "output.log").write_text("changed")
    with pytest.raises(LanesError, match="400"):
        send(job, store.url)


@pytest.mark.parametrize("token", ["first-line\nsecond", "first-line-\u2603"])
def test_a_token_that_no_header_can_hold_is_not_quoted(store, job, monkeypatch, token):
    monkeypatch.setenv("STORE_TOKEN", token)
    with pytest.raises(LanesError) as caught:
        send(job, store.url)
    assert "first-line" not in str(caught.value)
    assert "the token" in str(caught.value)


def test_a_folder_that_cannot_be_written_is_named(job, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(LanesError, match=r"Could not publish jobs/unit to file: .*Not a directory"):
        send(job, "file")


def test_the_cause_is_named_also_in_the_upload_that_follows_a_stop(store, job):
    store.answer = lambda _: None
    try:
        raise Stopped
    except Stopped:
        with pytest.raises(LanesError, match="closed connection"):
            send(job, store.url)
