import signal
import threading

import psutil
import pytest

from lanes.config.model.publish_settings import Publish
from lanes.errors import LanesError
from lanes.publish.upload import publish_job
from tests.support import PATIENCE, is_running, wait_until


def add_images(job, count):
    for number in range(count):
        (job / f"artifacts/{number:02}.png").write_text(f"image {number}")


def send(job, to, **keys):
    publish_job(Publish(to=to, **keys), job.parents[2], job.parents[1], "r1", "jobs/unit")


def answering_in_groups_of(size):
    """Return an answer that is given only when `size` requests are waiting together."""
    barrier = threading.Barrier(size, timeout=PATIENCE / 4)

    def answer(_name):
        barrier.wait()
        return 201

    return answer


@pytest.mark.parametrize("parallel", [1, 4])
@pytest.mark.parametrize("reply_body", [b"", b'{"stored": true}'])
def test_files_go_several_at_a_time_over_as_many_connections(server, job, parallel, reply_body):
    add_images(job, 19)
    server.answer = answering_in_groups_of(parallel)
    server.reply_body = reply_body

    send(job, server.url, parallel=parallel)

    assert (len(server.files), len(server.connections)) == (20, parallel)
    assert server.files["r1/jobs/unit/artifacts/18.png"] == b"image 18"


def test_publish_sends_the_jobs_together_and_the_result_after_everything_else(project, server):
    project.jobs("a: {run: echo, matrix: {n: [1, 2, 3, 4]}}")
    project.run(expect=0)
    project.jobs("a: {run: echo}", top=f"publish: '{server.url}'")
    answer_together = answering_in_groups_of(6)
    stored_before_the_result = []

    def answer(name):
        if name.endswith("result.json"):
            stored_before_the_result.extend(server.files)
            return 201
        return answer_together(name)

    server.answer = answer
    project.lanes("publish", expect=0)
    assert (len(stored_before_the_result), len(server.connections)) == (6, 6)


def test_the_result_is_not_sent_if_another_file_was_refused(project, server):
    project.jobs("a: {run: echo > a.png, artifacts: a.png}")
    project.run(expect=0)
    project.jobs("a: {run: echo}", top=f"publish: '{server.url}'")
    server.answer = lambda name: 404 if name.endswith(".png") else 201

    assert "artifacts/a.png: the server answered 404" in project.lanes("publish", expect=1).stderr
    assert [name for name, _ in server.puts if name.endswith("result.json")] == []


def test_a_refused_image_ends_the_upload_but_the_zip_still_arrives(server, job):
    add_images(job, 20)
    refused = threading.Event()

    def answer(name):
        if name.endswith(".zip"):
            return refused.wait(PATIENCE) and 201
        refused.set()
        return 404

    server.answer = answer
    with pytest.raises(LanesError, match=r"\.png: the server answered 404"):
        send(job, server.url, parallel=4)
    assert list(server.files) == ["r1/jobs/unit.zip"]
    assert len(server.puts) <= 5  # Each of the four threads stops at its first refusal.


def test_a_server_that_takes_one_file_at_a_time_gets_them_all(server, job):
    add_images(job, 15)
    busy = threading.Lock()

    def answer(_name):
        if not busy.acquire(blocking=False):
            return 429
        server.closing.wait(0.05)
        busy.release()
        return 201

    server.answer = answer
    send(job, server.url)
    assert len(server.files) == 16 < len(server.puts)


@pytest.mark.parametrize("is_refused", [False, True])
def test_copying_to_a_folder_leaves_no_thread_and_no_draft(job, tmp_path, is_refused):
    add_images(job, 40)
    images = tmp_path / "published/r1/jobs/unit/artifacts"
    threads = set(threading.enumerate())
    if is_refused:
        (images / "20.png").mkdir(parents=True)
        with pytest.raises(LanesError, match=r"20\.png: .*Is a directory"):
            send(job, "published")
    else:
        send(job, "published")
        assert {path.read_text() for path in images.iterdir()} == {f"image {number}" for number in range(40)}
    assert set(threading.enumerate()) <= threads
    assert list((tmp_path / "published").rglob("*.part")) == []


def test_a_stop_abandons_the_stuck_requests_and_sends_everything_again(project, server):
    project.jobs("a: {run: touch 1.png 2.png 3.png, artifacts: '*.png'}", top=f"publish: '{server.url}'")
    server.answer = lambda _: server.closing.wait() and None
    run = project.start("run")
    wait_until(lambda: len(server.puts) == 4)
    processes = psutil.Process(run.process.pid).children(recursive=True)
    server.answer = lambda _: 201

    run.signal(signal.SIGTERM)

    assert run.wait(143).result["problems"] == []
    assert len(server.files) == 7
    assert [process for process in processes if is_running(process.pid)] == []
