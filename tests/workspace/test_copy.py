import os
import shutil
import subprocess

import pytest

from lanes.errors import JobError
from lanes.system.cores import WORTH_A_FORK
from lanes.workspace.copy import Original
from tests.workspace.repositories import commit, git, repository, snapshot, write


def copy_of(folder, **options):
    target = folder.parent / f"{folder.name}-copy"
    Original(folder).copy_to(target, **options)
    return target


def names(folder):
    return sorted(snapshot(folder, without=[".git"]))


def test_it_has_the_files_as_they_are_now_less_what_git_ignores(tmp_path):
    source = repository(tmp_path / "p", {"edited": "old", "deleted": "", "forced.log": ""})
    write(source, {".gitignore": "*.log\n", "edited": "new", "new/untracked": "", "ignored.log": ""})
    write(source, {".lanes/runs/1/x": "", "__pycache__/a.pyc": "", "out/result.json": ""})
    (source / "deleted").unlink()

    copy = copy_of(source, without=source / "out")

    assert names(copy) == [".gitignore", "edited", "forced.log", "new/untracked"]
    assert (copy / "edited").read_text() == "new"


def test_an_untracked_virtual_environment_is_left_out_because_its_scripts_write_to_the_original(tmp_path):
    tracked = {"fixture/pyvenv.cfg": "", ".venv/README": ""}
    source = repository(tmp_path / "p", tracked)
    write(source, {".venv/pyvenv.cfg": "", ".venv/bin/pip": "", "a/env/conda-meta/history": "", "a/env/bin/pip": ""})
    write(source, {".venv-notes": "", "fixture/new": ""})
    assert names(copy_of(source)) == sorted([*tracked, ".venv-notes", "fixture/new"])


def test_a_project_inside_a_virtual_environment_is_still_copied(tmp_path):
    source = write(repository(tmp_path / "p", {"README": ""}), {"app/pyvenv.cfg": "", "app/main.py": ""})
    assert "app/main.py" in names(copy_of(source / "app").rename(tmp_path / "copy"))


def test_modes_times_and_odd_names_are_kept(tmp_path):
    files = {"run.sh": "", "read only": "", 'ünï "q"\nnewline': "x", "-dash": "", "big": os.urandom(3 << 20)}
    source = repository(tmp_path / "p", files)
    (source / "run.sh").chmod(0o750)
    (source / "read only").chmod(0o444)
    os.utime(source / "run.sh", (1e9, 1e9))

    copy = copy_of(source)

    assert snapshot(copy, without=[".git"]) == snapshot(source, without=[".git"])
    assert (copy / "run.sh").stat().st_mtime == 1e9


def test_thousands_of_files_arrive_whole_whatever_the_umask(tmp_path):
    source = write(tmp_path / "p", {f"{number % 7}/{number}": str(number) for number in range(2 * WORTH_A_FORK)})
    (source / "6/6").chmod(0o666)
    (source / "6/link").symlink_to("6")
    umask = os.umask(0o077)
    try:
        copy = copy_of(source)
    finally:
        assert os.umask(umask) == 0o077

    assert snapshot(copy) == snapshot(source)


def test_no_link_leads_back_to_the_checkout(tmp_path):
    source = repository(tmp_path / "p", {"data/file": "original", "was-a-folder/file": ""})
    shutil.rmtree(source / "was-a-folder")
    links = {"data/absolute": source / "data/file", "was-a-folder": "data", "dangling": "none", "system": "/bin/sh"}
    links["roundabout"] = "../" * len(source.parts) + str(source / "data")
    for name, destination in links.items():
        (source / name).symlink_to(destination)

    copy = copy_of(source)
    (copy / "data/absolute").write_text("changed")

    assert (source / "data/file").read_text() == "original"
    assert [os.readlink(copy / name) for name in links] == ["file", "data", "none", "/bin/sh", "data"]


def test_a_folder_outside_git_is_copied_by_its_ignore_files(tmp_path):
    source = write(tmp_path / "p", {"a": "", ".gitignore": "build/\n", "build/x": "", ".venv/.gitignore": "*"})

    copy = copy_of(source)

    assert sorted(snapshot(copy)) == [".gitignore", "a"]
    assert not (source / ".git").exists()


def test_a_project_that_the_repository_around_it_ignores_is_copied_alone(tmp_path):
    outer = repository(tmp_path / "outer", {".gitignore": "scratch/\n"})
    assert sorted(snapshot(copy_of(write(outer / "scratch/p", {"a": ""})))) == ["a"]


def test_a_project_in_a_subfolder_brings_the_whole_repository(tmp_path):
    source = repository(tmp_path / "p", {"shared/lib": "", "apps/one/main": ""})
    checkout = Original(source / "apps/one")

    checkout.copy_to(tmp_path / "copy")

    assert names(tmp_path / "copy") == ["apps/one/main", "shared/lib"]
    assert git(tmp_path / "copy" / checkout.project, "ls-files") == "main\n"


def test_a_broken_repository_is_not_taken_for_a_plain_folder(tmp_path):
    source = write(tmp_path / "p", {".git": "gitdir: /nowhere/at/all\n"})
    with pytest.raises(JobError, match=r"git failed in .*not a git repository"):
        Original(source)


def test_the_variables_of_a_git_hook_do_not_redirect_it(tmp_path, monkeypatch):
    source, other = repository(tmp_path / "p", {"mine": ""}), repository(tmp_path / "other", {"theirs": ""})
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other / ".git/index"))
    assert git(copy_of(source), "ls-tree", "--name-only", "HEAD") == "mine\n"


def plain(folder):
    source = commit(repository(folder / "origin", {"a": "1\n", "dir/b": "1\n"}), {"a": "2\n"})
    git(source, "tag", "--annotate", "v1.0", "--message", "Release")
    return source


def cloned(*options):
    def clone(folder):
        git(folder, "clone", "--quiet", *options, plain(folder).as_uri(), "p")
        return folder / "p"

    return clone


def after(*commands):
    def change(folder):
        source = plain(folder)
        for command in commands:
            git(source, *command.split())
        return source

    return change


def worktree(folder):
    git(plain(folder), "worktree", "add", "--quiet", "-b", "side", folder / "p")
    return folder / "p"


def borrowing(folder):
    git(folder, "clone", "--quiet", "--shared", plain(folder), "p")
    return folder / "p"


def with_submodule(folder):
    source = plain(folder)
    repository(folder / "library", {"lib.c": ""})
    git(source, "submodule", "--quiet", "add", "../library", "vendor/library")
    return commit(source, {})


LAYOUTS = {
    "plain": plain,
    "packed": after("gc --quiet"),
    "detached": after("checkout --quiet --detach HEAD~"),
    "split index": after("update-index --split-index"),
    "untracked cache": after("config core.untrackedCache true", "status"),
    "sparse": after("sparse-checkout set --sparse-index other"),
    "sha256": lambda folder: repository(folder / "p", {"a": ""}, "--object-format=sha256"),
    "shallow": cloned("--depth=1"),
    "worktree": worktree,
    "borrowed objects": borrowing,
    "submodule": with_submodule,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_history_is_whole_and_stands_alone(tmp_path, layout):
    (home := tmp_path / "originals").mkdir()
    source = LAYOUTS[layout](home)
    git(write(source, {"staged": "", "untracked": ""}), "add", "--sparse", "staged")
    questions = ["log --format=%H%d --all", "describe --always --dirty", "status --porcelain", "submodule status"]
    answers = [git(source, *question.split()) for question in questions]
    before, copy = snapshot(home), tmp_path / "copy"

    Original(source).copy_to(copy)

    assert not [name for name, content in snapshot(copy).items() if bytes(home) in content[1]]
    assert git(copy, "diff-files", "--name-only") == ""
    assert [git(copy, *question.split()) for question in questions] == answers
    commit(copy, {"a": "changed in the copy"})
    git(copy, "gc", "--quiet", "--prune=now")
    assert snapshot(home) == before
    shutil.rmtree(home)
    git(copy, "fsck", "--full")


def test_a_repository_without_a_commit_is_copied(tmp_path):
    source = write(tmp_path / "p", {"a": ""})
    git(source, "init", "--quiet", "--initial-branch=trunk")
    assert git(copy_of(source), "status", "--short", "--branch") == "## No commits yet on trunk\n?? a\n"


def test_a_merge_conflict_is_copied(tmp_path):
    source = plain(tmp_path)
    git(source, "checkout", "--quiet", "-b", "side", "HEAD~")
    commit(source, {"a": "3\n"})
    subprocess.run(["git", "-c", "user.name=T", "-c", "user.email=t@t", "merge", "main"], cwd=source, check=False)
    assert git(copy_of(source), "status", "--short") == "UU a\n"


def test_no_token_comes_along(tmp_path):
    source = with_submodule(tmp_path)
    settings = {
        "http.https://example.invalid/.extraheader": "AUTHORIZATION: basic TOKEN",
        "remote.origin.url": "https://user:TOKEN@example.invalid/team/p.git",
        "remote.query.url": "https://example.invalid/p.git?access=TOKEN",
        "remote.ssh.url": "git@example.invalid:team/p.git",
        "remote.origin.pushurl": "https://TOKEN@example.invalid/p.git",
        "branch.main.remote": "https://TOKEN@example.invalid/p.git",
        "url.https://TOKEN@example.invalid/.insteadOf": "other:",
        "credential.helper": "!echo password=TOKEN",
    }
    for key, value in settings.items():
        git(source, "config", key, value)
        git(source / "vendor/library", "config", key, value)
    write(source / ".git", {"FETCH_HEAD": "TOKEN", "hooks/pre-push": "TOKEN", "logs/HEAD": "TOKEN"})

    copy = copy_of(source)

    assert not [name for name, content in snapshot(copy).items() if b"TOKEN" in content[1]]
    assert git(copy, "remote", "get-url", "origin") == "https://example.invalid/team/p.git\n"
    assert git(copy, "remote", "get-url", "ssh") == "git@example.invalid:team/p.git\n"
    assert git(copy / "vendor/library", "log", "--format=%s") == "First\n"
