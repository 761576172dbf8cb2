import pytest

from lanes.executors.docker.loopback_urls import rewrite


@pytest.mark.parametrize(
    ("value", "rewritten"),
    [
        ("http://localhost:8080/v1", "http://host.docker.internal:8080/v1"),
        ("HTTPS://LOCALHOST", "HTTPS://host.docker.internal"),
        ("postgresql+psycopg://me:p@ss@127.0.0.1/db", "postgresql+psycopg://me:p@ss@host.docker.internal/db"),
        ("redis://[::1]:1,s3://127.0.0.2:2", "redis://host.docker.internal:1,s3://host.docker.internal:2"),
    ],
)
def test_a_loopback_host_is_rewritten(value, rewritten):
    assert rewrite(value) == rewritten


@pytest.mark.parametrize(
    "value",
    [
        "localhost,127.0.0.1",
        "http://localhost.example.org",
        "http://127.0.0.1.example.org",
        "http://localhost:pw@example.org",
        "http://example.org/localhost",
    ],
)
def test_anything_else_stays(value):
    assert rewrite(value) == value
