import json
from pathlib import Path

import pytest

from lanes.trajectory.confinement import sandbox_escape
from lanes.trajectory.confinement.file_view import FileView


def view_of(checkout):
    view = FileView([Path(checkout)], own_folders=[])
    view.show(Path(checkout, ".venv"))
    return view


@pytest.mark.parametrize("chunk", [3, 4096])
@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("cat /app/answers.txt now", "/app/answers.txt"),
        ("a line\n/app", "/app"),
        ("It is in /app.", "/app."),
        ("file:///app/a", "/app/a"),
        ("../../app/a", "/app/a"),
        ("postgres://app:secret@db http://app/a", None),
        ("/app/.venv/bin/python: no module, in /app/.venv.", None),
        ("/app/.venv/../key", "/app/.venv/../key"),
        ("/tmp/x/app/a ./app/a /apple /app-2 /app.txt", None),
    ],
)
def test_only_the_checkout_itself_counts(tmp_path, monkeypatch, chunk, text, path):
    monkeypatch.setattr(sandbox_escape, "CHUNK", chunk)
    (tmp_path / "run").write_text(json.dumps({"output": text}))
    assert sandbox_escape.find_checkout_path(tmp_path / "run", view_of("/app")) == path


def test_escapes_hide_nothing(tmp_path):
    (tmp_path / "run").write_text(json.dumps("/café/a").replace("/", "\\/"))
    assert sandbox_escape.find_checkout_path(tmp_path / "run", view_of("/café"))
