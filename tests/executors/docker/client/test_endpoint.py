import json

import pytest

from lanes.errors import JobError
from lanes.executors.docker.client import endpoint, socket_client


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    for name in ("DOCKER_HOST", "DOCKER_CONTEXT", "XDG_RUNTIME_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setattr(endpoint, "STANDARD_SOCKET", str(tmp_path / "standard.sock"))
    for name in ("current", "named"):
        meta = tmp_path / "contexts/meta" / name / "meta.json"
        meta.parent.mkdir(parents=True)
        meta.write_text(json.dumps({"Name": name, "Endpoints": {"docker": {"Host": f"unix:///{name}.sock"}}}))


def test_each_source_gives_way_to_the_next(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    (tmp_path / "docker.sock").touch()
    assert endpoint.find().socket_path == f"{tmp_path}/docker.sock"
    (tmp_path / "standard.sock").touch()
    assert endpoint.find().socket_path == f"{tmp_path}/standard.sock"
    (tmp_path / "config.json").write_text('{"currentContext": "current"}')
    assert endpoint.find().socket_path == "/current.sock"
    monkeypatch.setenv("DOCKER_CONTEXT", "named")
    assert endpoint.find().socket_path == "/named.sock"
    monkeypatch.setenv("DOCKER_HOST", "127.0.0.1:2375")
    assert endpoint.find().url == "tcp://127.0.0.1:2375"


def test_certificates_come_from_the_same_source_as_the_address(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONTEXT", "named")
    monkeypatch.setenv("DOCKER_CERT_PATH", "/certificates")
    monkeypatch.setenv("DOCKER_TLS_VERIFY", "1")
    assert endpoint.find().certificates is None
    (own := tmp_path / "contexts/tls/named/docker").mkdir(parents=True)
    assert (endpoint.find().certificates, endpoint.find().verify) == (own, True)
    monkeypatch.setenv("DOCKER_HOST", "tcp://localhost:2376")
    assert (str(endpoint.find().certificates), endpoint.find().verify) == ("/certificates", True)


def test_an_unknown_context_is_not_replaced_by_another_daemon(monkeypatch):
    monkeypatch.setenv("DOCKER_CONTEXT", "typo")
    with pytest.raises(JobError, match="'typo' does not exist"):
        endpoint.find()


def test_only_another_machine_is_remote():
    urls = [
        "unix:///a.sock",
        "tcp://localhost:1",
        "tcp://[::1]:1",
        "tcp://builder.invalid:1",
        "ssh://me@builder.invalid",
    ]
    assert [endpoint.Endpoint(url).remote for url in urls] == [False, False, False, True, True]


def test_without_a_daemon_there_are_no_containers():
    assert not socket_client.has_containers("any")
