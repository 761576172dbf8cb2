import json
import os
import py_compile
from importlib.machinery import SourceFileLoader
from pathlib import Path

import pytest

from lanes.injected.file_accesses import (
    LIST,
    LOOK,
    READ,
    Connection,
    Observation,
    drop_stale_bytecode,
    invalidate_stale_bytecode,
    stamp,
)


@pytest.mark.parametrize(
    ("source", "bytecode", "is_dropped"),
    [
        ("a.py", "__pycache__/a.cpython-312.pyc", True),
        ("a.b.py", "__pycache__/a.b.cpython-312-pytest-8.3.0.pyc", True),
        ("a.py", "prefix{folder}/a.cpython-312.opt-1.pyc", True),
        ("b.py", "__pycache__/a.cpython-312.pyc", False),
        ("a.py", "a.pyc", False),
        ("site-packages/a.py", "site-packages/__pycache__/a.cpython-312.pyc", False),
        ("lib/python3.12/a.py", "lib/python3.12/__pycache__/a.cpython-312.pyc", False),
    ],
)
def test_only_a_projects_bytecode_that_is_no_newer_than_its_source_is_dropped(tmp_path, source, bytecode, is_dropped):
    source, bytecode = tmp_path / source, tmp_path / bytecode.format(folder=tmp_path)
    for path in (source, bytecode):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    changed = source.stat().st_ctime_ns
    os.utime(bytecode, ns=(0, changed + 10**9))
    assert (drop_stale_bytecode(str(bytecode)), bytecode.exists()) == (None, True)
    os.utime(bytecode, ns=(0, changed))
    assert (drop_stale_bytecode(str(bytecode)), bytecode.exists()) == (None, not is_dropped)


@pytest.mark.parametrize(
    ("mode", "is_changed"),
    [("TIMESTAMP", True), ("UNCHECKED_HASH", True), ("CHECKED_HASH", False)],
)
def test_stale_bytecode_that_python_would_trust_is_invalidated_in_place(tmp_path, mode, is_changed):
    source = tmp_path / "a.py"
    source.write_text("VALUE = 'a'")
    os.utime(source, (1e9, 1e9))
    bytecode = Path(py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode[mode]))
    source.write_text("VALUE = 'b'")
    os.utime(source, (1e9, 1e9))
    before = bytecode.read_bytes()
    assert invalidate_stale_bytecode(str(bytecode)) is None
    assert (bytecode.read_bytes() != before, bytecode.read_bytes()[16:]) == (is_changed, before[16:])
    assert "b" in SourceFileLoader("a", str(source)).get_code("a").co_consts


@pytest.mark.skipif(os.geteuid() == 0, reason="root may change any file")
@pytest.mark.parametrize("function", [drop_stale_bytecode, invalidate_stale_bytecode])
def test_stale_bytecode_that_is_read_only_is_a_blind_spot(tmp_path, function):
    (tmp_path / "a.py").touch()
    bytecode = Path(py_compile.compile(tmp_path / "a.py"))
    os.utime(bytecode, (1e9, 1e9))
    bytecode.chmod(0o444)
    bytecode.parent.chmod(0o555)
    assert "may be stale" in function(str(bytecode))
    bytecode.parent.chmod(0o755)


def test_an_observation_survives_json(tmp_path):
    (tmp_path / "file").touch()
    observation = Observation()
    observation.add(str(tmp_path), LIST)
    observation.add(str(tmp_path / "file"), READ)
    observation.add(str(tmp_path / "absent"), LOOK, by_other_process=True)
    observation.add_connection(Connection("it connected to a.sock", ["client"], "a.sock", 0))
    copy = Observation.from_json(json.loads(json.dumps(observation.to_json())))
    assert copy.to_json() == observation.to_json()
    assert copy.accesses[str(tmp_path / "file")].first_state == stamp(str(tmp_path / "file"))
    assert copy.accesses[str(tmp_path)].first_listing == ["file"]
    assert copy.connections[0].argv == ["client"]


def test_excusing_every_known_connection_does_not_hide_those_beyond_the_limit():
    observation = Observation()
    for number in range(1000):
        observation.add_connection(Connection("it connected to a.sock", [str(number)], "a.sock", 0))
    assert len(observation.connections) < 1000
    assert set(observation.blind_spots) - {connection.clause for connection in observation.connections}
