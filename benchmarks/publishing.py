"""Times publishing to a folder, to an HTTP store and to S3. The servers are on loopback, and S3 needs rclone."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.harness import ENV, LANES, Cost, Row, command, time_in_turns
from tests.publish.s3_server import KEYS, isolated_aws_settings, serving_s3
from tests.publish.server import running

UPLOADS = 200
LATENCY = 0.05
MEGABYTES = 100

# Each peer is a whole Python program, and takes the destination and then the files as its arguments.
COPY_AND_HASH = """
import hashlib, os, shutil, sys
os.makedirs(sys.argv[1])
for path in sys.argv[2:]:
    shutil.copy(path, sys.argv[1])
    with open(path, "rb") as file:
        hashlib.file_digest(file, "sha256")
"""
PUT_ONE_BY_ONE = """
import hashlib, os, requests, sys
with requests.Session() as session:
    for path in sys.argv[2:]:
        with open(path, "rb") as file:
            headers = {"X-Checksum-Sha256": hashlib.file_digest(file, "sha256").hexdigest()}
            file.seek(0)
            session.put(f"{sys.argv[1]}/{os.path.basename(path)}", file, headers=headers).raise_for_status()
"""
BOTO3_ONE_BY_ONE = """
import boto3, os, sys
client = boto3.client("s3")
for path in sys.argv[2:]:
    client.upload_file(path, sys.argv[1], os.path.basename(path))
"""


def rows(folder: Path) -> Iterator[Row]:
    # This process is the benchmark's own. No AWS setting or proxy of the machine may redirect the uploads.
    for name in [name for name in ENV if name.startswith("AWS_")]:
        del ENV[name]
    ENV["no_proxy"] = "127.0.0.1"

    images = FinishedRun(folder / "images", files=UPLOADS, size=20_000, suffix=".png")
    jobs = FinishedRun(folder / "jobs", files=UPLOADS, size=20_000, suffix=".bin", job_for_each_file=True)
    one_file = FinishedRun(folder / "one", files=1, size=MEGABYTES * 10**6, suffix=".bin")
    many_files = FinishedRun(folder / "many", files=2000, size=MEGABYTES * 500, suffix=".bin")
    sizes = {f"{MEGABYTES} MB of noise in one file": one_file, f"{MEGABYTES} MB of noise in 2,000 files": many_files}

    with _discarding_store(LATENCY) as url:
        for what, run in {f"{UPLOADS} images": images, f"{UPLOADS} jobs": jobs}.items():
            ours, peer = time_in_turns(run.publish(url), run.peer(PUT_ONE_BY_ONE, url), rounds=3, warm_up=False)
            yield Row(f"publish {what} over HTTP, 50 ms each", ours, "one by one, on one connection", peer, 0.2)
        env = isolated_aws_settings(url) | KEYS
        ours, peer = time_in_turns(
            images.publish("s3://results", **env),
            images.peer(BOTO3_ONE_BY_ONE, "results", **env),
            rounds=3,
            warm_up=False,
        )
        yield Row(f"publish {UPLOADS} images to S3, 50 ms each", ours, "boto3, one by one", peer, 0.2)

    for what, run in sizes.items():
        ours, peer = time_in_turns(run.publish("copies"), run.peer(COPY_AND_HASH, "copies"), rounds=11)
        yield Row(f"publish {what} to a folder", ours, "copying and hashing", peer, 1.5)

    with _discarding_store(latency=0) as url:
        for what, run in sizes.items():
            ours, sending, copying = time_in_turns(
                run.publish(url), run.peer(PUT_ONE_BY_ONE, url), run.peer(COPY_AND_HASH, "copies")
            )
            yield Row(f"publish {what} over HTTP", ours, "hashing and sending", sending, aim=1.5)
            yield Row(f"publish {what} over HTTP", ours, "copying and hashing", copying)

    with serving_s3(folder / "s3") as s3:
        env = isolated_aws_settings(s3.endpoint) | KEYS
        ours, peer = time_in_turns(
            one_file.publish("s3://results", **env), one_file.peer(BOTO3_ONE_BY_ONE, "results", **env)
        )
        yield Row(f"publish {MEGABYTES} MB of noise in one file to S3", ours, "boto3's `upload_file`", peer, aim=1.5)


class FinishedRun:
    """A project that has run, and whose artifacts are files of random bytes."""

    def __init__(self, project: Path, files: int, size: int, suffix: str, job_for_each_file: bool = False) -> None:
        self._project = project
        self._names = [f"{number}{suffix}" for number in range(files)]
        project.mkdir()
        for name in self._names:
            (project / name).write_bytes(os.urandom(size))
        globs = self._names if job_for_each_file else [f"*{suffix}"]
        self._lanes = "lanes:\n  main:\n    jobs:\n"
        for number, glob in enumerate(globs):
            self._lanes += f"      job{number}: {{run: 'touch {glob}', artifacts: '{glob}'}}\n"
        (project / "lanes.yaml").write_text(self._lanes)
        command([LANES, "run"], project)()

    def publish(self, to: str, **env: str) -> Callable[[], Cost]:
        (self._project / "lanes.yaml").write_text(f"publish: '{to}'\n{self._lanes}")
        return self._without_earlier_copies(command([LANES, "publish"], self._project, **env))

    def peer(self, program: str, to: str, **env: str) -> Callable[[], Cost]:
        argv = [sys.executable, "-c", program, to, *self._names]
        return self._without_earlier_copies(command(argv, self._project, **env))

    def _without_earlier_copies(self, measure: Callable[[], Cost]) -> Callable[[], Cost]:
        def remove_and_measure() -> Cost:
            shutil.rmtree(self._project / "copies", ignore_errors=True)
            return measure()

        return remove_and_measure


@contextmanager
def _discarding_store(latency: float) -> Iterator[str]:
    """Yield the URL of a server that accepts every PUT after `latency` seconds, and keeps nothing."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self) -> None:
            left = int(self.headers["Content-Length"])
            while left and (chunk := self.rfile.read(min(left, 2**20))):
                left -= len(chunk)
            time.sleep(latency)
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with running(Server(("127.0.0.1", 0), Handler)) as server:
        yield f"http://127.0.0.1:{server.server_port}"
