"""The journal is a stored format, so these tests spell its lines out instead of encoding the current classes."""

import json

import msgspec

from lanes.engine.journal import Journal, Record, read_journal
from lanes.secrets.masker import Masker

FOLDER = {"job": "main/a", "kind": "folder", "name": "/tmp/ln-1"}
CONTAINER = {"job": "main/a", "kind": "container", "name": "lanes-1"}
JOB_FACTS = {
    "type": "Working",
    "job": "main/a",
    "workspace": "/project",
    "artifacts": ["dist/*"],
    "keep_processes": [],
    "secrets": {},
    "has_teardown": True,
    "in_container": True,
}
RECORDS = [
    {
        "type": "Opened",
        "run": {"id": "run-1", "started": 1.0},
        "root": "/project",
        "secret_names": [],
        "publish": None,
        "pid": 7,
        "spares": "/tmp/ln-0",
    },
    {"type": "Began", "job": "main/a", "started": 2.0},
    {"type": "Resource", **FOLDER},
    {"type": "Resource", **CONTAINER},
    JOB_FACTS,
    {"type": "Snapshot", "job": "main/a", "kind": "junit", "globs": ["*.xml"], "files": ["ab"], "taken": 3.0},
    {"type": "TestsSaved", "job": "main/a", "attempt": 2},
    {"type": "Released", "resource": {"type": "Resource", **FOLDER}},
    {"type": "JobFinished", "result": {"id": "main/a", "lane": "main", "name": "a", "outcome": "failed"}},
    {"type": "Reported"},
]


def write_lines(folder, lines):
    (folder / "journal.ndjson").write_text("\n".join(lines))


def test_every_stored_record_is_read(tmp_path):
    write_lines(tmp_path, map(json.dumps, RECORDS))
    state = read_journal(tmp_path)
    assert state.opened.run.id == "run-1"
    assert state.began == {"main/a": 2.0}
    assert state.job_facts["main/a"].works_on_copy
    assert state.snapshots["main/a", "junit", ("*.xml",)].files == {"ab"}
    assert state.tests_saved == {"main/a": 2}
    assert [resource.name for resource in state.resources] == ["lanes-1"]
    assert state.finished["main/a"].outcome == "failed"
    assert state.reported


def test_a_record_is_written_under_its_stored_names(tmp_path):
    with (tmp_path / "journal.ndjson").open("wb") as file:
        Journal(file.fileno(), Masker()).write(msgspec.convert(JOB_FACTS, Record))
    written = json.loads((tmp_path / "journal.ndjson").read_text())
    assert JOB_FACTS.items() <= written.items()


def test_a_record_that_was_cut_short_does_not_spoil_the_next(tmp_path):
    write_lines(tmp_path, [json.dumps(RECORDS[0]), '{"type": "Began", "job": "ma'])
    with (tmp_path / "journal.ndjson").open("ab") as file:
        Journal(file.fileno(), Masker()).write(msgspec.convert(RECORDS[1], Record))
    assert read_journal(tmp_path).began == {"main/a": 2.0}


def test_a_journal_without_its_first_record_is_no_run(tmp_path):
    assert read_journal(tmp_path) is None
    write_lines(tmp_path, map(json.dumps, RECORDS[1:]))
    assert read_journal(tmp_path) is None
