import os

import pytest

from lanes.executors.docker.images.build_context import BuildContext


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "My Tools"
    folder.mkdir()
    (folder / "Dockerfile").write_text("FROM scratch\n")
    (folder / ".dockerignore").write_bytes(b"\xef\xbb\xbf*.log\r\n# a comment\r\n")
    (folder / "tool").write_text("1")
    return folder


def tag(folder, args=None, parents=()):
    return BuildContext(folder, ".", args or {}).tag(parents)


def test_the_tag_changes_with_all_that_the_image_is_made_of(folder):
    tags = [tag(folder), tag(folder, args={"A": "1"}), tag(folder, parents=["sha256:1"])]
    for change in (lambda path: path.write_text("2"), lambda path: path.chmod(0o755), lambda path: path.unlink()):
        change(folder / "tool")
        tags.append(tag(folder))
    assert len(set(tags)) == 6
    assert tags[0].startswith("lanes/my-tools:")


def test_the_tag_changes_with_the_default_platform(folder, monkeypatch):
    before = tag(folder)
    monkeypatch.setenv("DOCKER_DEFAULT_PLATFORM", "linux/riscv64")
    assert tag(folder) != before


def test_the_tag_ignores_times_ignored_files_and_run_folders(folder):
    before = tag(folder)
    os.utime(folder / "tool", (1, 1))
    (folder / "build.log").touch()
    (folder / ".lanes/runs").mkdir(parents=True)
    assert tag(folder) == before


def test_parents_are_images_and_not_stages(folder):
    lines = ["\ufeffARG V=3", "ARG BASE", "from python:${V}-slim as Build", "FROM build", "FROM scratch", "FROM $BASE"]
    lines += ["COPY --from=1 /a /a", "COPY --from=2 /b /b"]  # so that the last stage needs all of the others
    (folder / "Dockerfile").write_bytes("\r\n".join(lines).encode())
    assert BuildContext(folder, ".", {}).parents() == ["python:3-slim"]
    assert BuildContext(folder, ".", {"V": "4", "BASE": "own:1"}).parents() == ["python:4-slim", "own:1"]
    assert BuildContext(folder, ".", {}).base_argument() == "BASE"


def test_a_continued_line_is_part_of_its_instruction(folder):
    lines = [
        "ARG NAME=tools TAG=1",
        "# TAG=2",
        "FROM \\",
        " $NAME:$TAG",
        "RUN python -c 'import a; \\",
        "# why",
        "from b import c'",
    ]
    (folder / "Dockerfile").write_bytes("\r\n".join(lines).encode())
    assert BuildContext(folder, ".", {}).parents() == ["tools:1"]
