import pytest

from lanes.injected.build_lock import builds_in_place


@pytest.mark.parametrize(
    ("command", "builds"),
    [
        ("python -m pip install .", True),
        ("env/bin/pip3.12 --quiet install -e.[test]", True),
        ("pip install --editable=packages/core", True),
        ("uv pip install -r outer.txt", True),
        ("uv pip sync inner.txt", True),
        ("pip wheel --no-deps .", True),
        ("python -m build --wheel", True),
        ("python setup.py build_ext -i", True),
        ("poetry install", True),
        ("pip install pytest -c ./constraints -r plain.txt --target out/site", False),
        ("pip install dist/demo-1-py3-none-any.whl git+https://example.invalid/a.git", False),
        ("python -m pytest -m build", False),
        ("ruff check setup.py", False),
    ],
)
def test_only_commands_that_build_from_a_source_folder_take_the_lock(tmp_path, command, builds):
    (tmp_path / "outer.txt").write_text("-r outer.txt\n-r inner.txt\n")
    (tmp_path / "inner.txt").write_text("pytest\n-e .\n")
    (tmp_path / "plain.txt").write_text("pytest  # and not -e .\n")
    assert builds_in_place(command.split(), str(tmp_path)) == builds
