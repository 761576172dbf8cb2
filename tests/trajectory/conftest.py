import pytest

from lanes.trajectory.transcripts.read_transcript import read_transcript
from tests.trajectory.real_agents import RealAgents


@pytest.fixture
def read(tmp_path):
    def read(data, write=None):
        (tmp_path / "run.jsonl").write_bytes(data)
        return read_transcript(tmp_path / "run.jsonl", write)

    return read


@pytest.fixture
def real_agents(project, tmp_path):
    return RealAgents(project, tmp_path / "scripted-model")
