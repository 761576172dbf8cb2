import pytest

from lanes.runners.pytest.plugin_injection import keeping_path


@pytest.mark.parametrize(
    "expected",
    [
        "PYTHONPATH=@:src pytest",
        'cd x && A="b c" D=e PYTHONPATH=@:"$PWD/src" python -m pytest',
        "set -u\n  export PYTHONPATH=@:src:$PYTHONPATH\npytest",
        "if true; then (PYTHONPATH=@:. pytest); fi",
        "xvfb-run env A=b PYTHONPATH=@:~/lib pytest",
        "PYTHONPATH=@ pytest",
        "grep PYTHONPATH= .env; MYPYTHONPATH=src pytest",
        "python -c \"print(dict(PYTHONPATH='src'))\"",
    ],
)
def test_only_an_assignment_gets_the_entries(expected):
    assert keeping_path(expected.replace("@:", "").replace("@", ""), "@") == expected
