import tempfile

import pytest


@pytest.fixture(autouse=True)
def build_temp(tmp_path_factory, monkeypatch):
    """The reporter leaves its staged artifacts to the agent, which gives each build a temporary folder."""
    folder = str(tmp_path_factory.mktemp("buildTmp"))
    monkeypatch.setenv("TMPDIR", folder)
    monkeypatch.setattr(tempfile, "tempdir", folder)
