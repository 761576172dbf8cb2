"""`lanes caches restore` trusts nothing in the checkout, and survives any content of the cache folder."""

import hashlib
import io
import json
import shutil
import sys
import tarfile

import pytest

from lanes.carry.cache_folder import this_platform
from lanes.carry.restore import restore
from lanes.carry.state_archive import zstd
from lanes.errors import UsageError
from tests.cache.support import rerun


def test_the_checkouts_own_state_is_removed_without_loading_the_config(project, tmp_path):
    project.write("noxfile.py", "raise SystemExit('lanes must not load this')")
    removed = [".lanes/verdicts/a.zip", ".lanes/test-records/a", ".lanes/plugin-bytecode/a", "sub/.tox/py/pyvenv.cfg"]
    kept = [".lanes/ci/venv/python", ".lanes/runs/1/journal.ndjson", "../outside/verdicts/a", "tests/.tox/fixture"]
    kept += ["sub/tox.ini", "tests/data/.nox/py/pyvenv.cfg"]
    for name in removed + kept:
        project.write(name, "")
    (project / ".nox").symlink_to(tmp_path / "outside")
    project.lanes("caches", "restore", tmp_path / "missing", expect=0)
    assert [name for name in [*removed, *kept, ".nox"] if (project / name).exists()] == kept

    shutil.rmtree(project / ".lanes")
    (project / ".lanes").symlink_to(tmp_path / "outside")
    project.lanes("caches", "restore", tmp_path / "missing", expect=0)
    assert not (project / ".lanes").exists()
    assert (tmp_path / "outside/verdicts/a").exists()


def test_nothing_is_removed_while_a_run_is_in_progress(project, tmp_path):
    command = f"{sys.executable} -m lanes caches restore {tmp_path / 'cache'}"
    project.jobs(f"a: {{run: '{command} || test $? = 2'}}")
    environment = project.write(".tox/py/pyvenv.cfg", "")
    assert "is still in progress" in project.run(expect=0).log("main/a")
    assert environment.exists()


def test_the_environment_that_lanes_runs_in_is_not_removed(project, tmp_path, monkeypatch):
    environment = project.write(".nox/ci/pyvenv.cfg", "")
    monkeypatch.setattr(sys, "prefix", str(environment.parent))
    with pytest.raises(UsageError, match="Install Lanes elsewhere"):
        restore(project.root, tmp_path / "cache", print)
    assert environment.exists()


def test_a_cache_folder_that_a_pull_request_has_committed_is_not_used(server):
    server.origin.jobs("a: {run: 'true', cache: true}")
    server.folder = server.machine / "checkout/.lanes/ci/cache"
    server.build()
    assert rerun(server.build()) == []
    shutil.copytree(server.folder, server.origin / ".lanes/ci/cache")
    server.origin.git("add", "--force", ".lanes")
    assert rerun(server.build()) == ["a"]
    assert "git tracks files in it" in server.restored


def test_a_link_in_place_of_the_cache_folder_is_not_followed(project, tmp_path):
    project.jobs("a: {run: 'true'}")
    project.write("../outside/downloads/file", "")
    (project / "cache").symlink_to(tmp_path / "outside")
    project.lanes("caches", "save", "cache", "--run", "missing", expect=0)
    assert (tmp_path / "outside/downloads/file").exists()
    assert (project / "cache/lanes-cache.json").exists()


def test_a_damaged_or_foreign_cache_folder_restores_nothing(server):
    server.origin.jobs("a: {run: 'true', cache: true}")
    server.build()
    manifest = json.loads((server.folder / "lanes-cache.json").read_text())
    archive = (server.folder / "results.tar.zst").read_bytes()
    for name, content, reason in [
        ("results.tar.zst", archive[:-9], "its checksum is wrong"),
        ("lanes-cache.json", b"{", "cannot be read"),
        ("lanes-cache.json", json.dumps({"format": 2}).encode(), "it has format 2"),
        ("lanes-cache.json", json.dumps(manifest | {"platform": "other"}).encode(), "it was saved on other"),
    ]:
        (server.folder / name).write_bytes(content)
        server.restore()
        assert reason in server.restored
        assert not (server.checkout / ".lanes/verdicts").exists()


@pytest.mark.parametrize(
    "members",
    [
        {".lanes/verdicts/../../../outside/planted": None},
        {"planted": None},
        {".lanes/verdicts": "../../outside"},
        {".lanes/verdicts/link": "../../../outside", ".lanes/verdicts/link/planted": None},
        {".lanes/verdicts/link": "../../../outside", ".lanes/verdicts/link/planted": "anywhere"},
    ],
)
def test_an_archive_cannot_write_outside_the_state_folders(project, tmp_path, members):
    project.jobs("a: {run: 'true'}")
    (tmp_path / "outside").mkdir()
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as tar:
        for name, link in members.items():
            member = tarfile.TarInfo(name)
            if link:
                member.type, member.linkname = tarfile.SYMTYPE, link
            tar.addfile(member)
    archive = project.write("../cache/results.tar.zst", zstd.compress(stream.getvalue()))
    manifest = {"format": 1, "platform": this_platform(), "project": "", "saved": 0, "downloads_since": 0}
    manifest["archives"] = {"results": hashlib.sha256(archive.read_bytes()).hexdigest()}
    project.write("../cache/lanes-cache.json", json.dumps(manifest))
    assert "was not restored" in project.lanes("caches", "restore", "../cache", expect=0).output
    assert list(tmp_path.rglob("planted")) == []
    assert not (project / ".lanes/verdicts").exists()
