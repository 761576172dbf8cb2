import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from lanes.errors import JobError
from lanes.globs import matches
from lanes.system.filesystem import make_folders, remove_tree
from lanes.system.parallel import MIN_ITEMS_PER_PROCESS
from lanes.workspace.links import MAX_LINKED_BYTES
from lanes.workspace.project_copy import ProjectCopier, copy_folder
from tests.workspace.repositories import commit, git, repository, snapshot, write


def copy_of(folder, **options):
    target = folder.parent / f"{folder.name}-copy"
    ProjectCopier(folder).copy_to(target, **options)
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
    source = write(
        tmp_path / "p", {f"{number % 7}/{number}": str(number) for number in range(2 * MIN_ITEMS_PER_PROCESS)}
    )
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


def link(folder, links):
    for name, destination in links.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(destination)
    return folder


def contents(folder):
    return {name: (folder / name).read_text() for name in matches(folder, ["**"]) if (folder / name).is_file()}


def test_what_a_link_leads_to_comes_along_and_cannot_be_written_through(tmp_path):
    home = write(tmp_path / "home", {"shared/a": "a", "shared/.git/config": "token", "far/b": "b", "one": "1"})
    link(home, {"shared/more": "../far", "shared/back": "../p/own", "shared/loop": "."})
    source = repository(home / "p", {".gitignore": "build\n", "own": "own", "build/made/c": "c", "build/other": ""})
    links = {"t/shared[1]": "../../shared", "t/chain": "shared[1]/a", "t/one": home / "one", "t/made": "../build/made"}
    commit(link(source, links), {})
    before = snapshot(home)

    ProjectCopier(source).copy_to(tmp_path / "made")
    copy = (tmp_path / "made").rename(tmp_path / "moved")

    assert contents(copy / "t") == contents(source / "t")
    assert len(contents(copy / "t")) == 6
    assert not (copy / "build/other").exists()
    assert not (copy / "t/shared[1]/.git").exists()
    assert git(copy, "status", "--porcelain") == ""
    assert "dirty" not in git(copy, "describe", "--always", "--dirty")
    for name in contents(copy):
        (copy / name).write_text("changed")
    assert snapshot(home) == before


def test_a_link_to_the_folder_above_leads_to_the_copy_and_not_to_the_checkout(tmp_path):
    source = link(repository(write(tmp_path / "home", {"sibling": ""}) / "p", {"own": ""}), {"up": ".."})
    ProjectCopier(source).copy_to(copy := tmp_path / "copy")
    assert (copy / "up/sibling").is_file()
    assert (copy / "up/p").resolve() == copy


def test_a_link_brings_no_virtual_environment(tmp_path):
    write(tmp_path, {"envs/p/pyvenv.cfg": ""})
    source = repository(tmp_path / "p", {".gitignore": ".env/\n", ".env/pyvenv.cfg": "", ".env/bin/pip": ""})
    copy = copy_of(link(source, {".venv": tmp_path / "envs/p", "pip": ".env/bin/pip"}))
    assert names(copy) == [".gitignore", "pip"]


def test_a_link_to_more_than_a_copy_should_hold_is_an_error(tmp_path):
    os.truncate(write(tmp_path, {"data/set": ""}) / "data/set", MAX_LINKED_BYTES + 1)
    with pytest.raises(JobError, match=r"cannot take what the link .*/p/data leads to"):
        copy_of(link(repository(tmp_path / "p", {"a": ""}), {"data": "../data"}))


@pytest.mark.parametrize("seed", range(15))
def test_every_way_through_links_reads_the_same_in_the_copy_and_stays_in_it(tmp_path, seed):
    chance = random.Random(seed)
    home = tmp_path / "home"
    folders = [home / name for name in ("p/a", "p/a/b", "p/c", "p/ignored/d", "p/ignored/d/e", "x", "x/y", "z")]
    for folder in folders:
        write(folder, {"file": str(folder)})
    destinations = [*folders, *(folder / "file" for folder in folders), home / "absent"]
    for number in range(12):
        folder, destination = chance.choice(folders), chance.choice(destinations)
        link(folder, {f"link{number}": chance.choice([destination, os.path.relpath(destination, folder)])})
        destinations.append(folder / f"link{number}")
    source = repository(home / "p", {".gitignore": "ignored\n"})

    ProjectCopier(source).copy_to(tmp_path / "copy", history=False)
    copy_folder(source, tmp_path / "whole")

    for made in ("copy", "whole"):
        copy = (tmp_path / made).rename(tmp_path / f"{made}-moved")
        for name in matches(source, ["a", "c"]):
            if (source / name).is_file():
                assert (copy / name).read_text() == (source / name).read_text()
                assert (copy / name).resolve().is_relative_to(copy)


def test_the_tests_that_git_ignores_come_along(tmp_path):
    files = {".gitignore": "*_local*\nmade\nbuild\nenv\nprivate\n", "tox.ini": "[pytest]\npython_files = check_*.py\n"}
    source = repository(tmp_path / "p", files | {"t/own": ""})
    tests = ["t/test_local.py", "t/check_local.py", "t/made/test_a.py", "t/made/helper.py", "t/a_local.t"]
    others = ["t/notes_local", "t/made/deep/log", "build/test_b.py", "env/pyvenv.cfg", "env/lib/test_c.py"]
    write(source, dict.fromkeys([*tests, *others, "../private/test_d.py"], ""))
    link(source, {"t/private": "../../private"})
    repository(source / "nested", {".gitignore": "test_e.py", "test_e.py": ""})

    copy = copy_of(source, tests=["t/*.t"])

    expected = [*files, *tests, "t/own", "t/private/test_d.py", "nested/.gitignore", "nested/test_e.py"]
    assert names(copy) == sorted(expected)


def test_the_ignored_tests_of_other_runners_come_along_but_not_their_dependencies_or_output(tmp_path):
    files = {".gitignore": "*_gen*\nmade\nvendor\nlib\nnode_modules\n", "a/own": "", "tests/own": ""}
    source = repository(tmp_path / "p", files)
    tests = ["a/x_gen_test.go", "tests/x_gen.rs", "made/a.spec.ts", "made/data.json", "made/j/ApiTest.java"]
    others = ["a/x_gen.o", "vendor/x/OwnTest.php", "lib/a.test.js", "node_modules/x/a.test.js"]
    write(source, dict.fromkeys([*tests, *others], ""))
    assert names(copy_of(source)) == sorted([*files, *tests])


@pytest.mark.parametrize("setting", ["testpaths = t build/gen*", "norecursedirs = dist"])
def test_ignored_tests_come_from_wherever_the_configuration_sends_pytest(tmp_path, setting):
    files = {".gitignore": "build\ndist\n", "pytest.ini": f"[pytest]\n{setting}\n"}
    source = repository(tmp_path / "p", files)
    write(source, dict.fromkeys(["build/generated/test_a.py", "build/app.o", "dist/test_b.py"], ""))
    assert names(copy_of(source)) == sorted([*files, "build/generated/test_a.py"])


def test_tests_in_a_system_folder_are_copied_because_an_image_may_lack_them(tmp_path):
    if not os.access("/dev/shm", os.W_OK):
        pytest.skip("no system folder can be written")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        write(Path(name), {"suite/test_a.py": "", "tests/unit/test_b.py": "", "data/table": ""})
        source = repository(tmp_path / "p", {"own": ""})
        targets = {"suite": "suite", "deep": "tests", "test_c.py": "data/table", "data": "data"}
        link(source, {way: f"{name}/{target}" for way, target in targets.items()})
        copy = copy_of(source)
    assert all((copy / path).is_file() for path in ("suite/test_a.py", "deep/unit/test_b.py", "test_c.py"))
    assert (copy / "data").is_symlink()


def test_folders_deeper_than_the_recursion_limit_are_copied(tmp_path):
    name = "d/" * 1100 + "file"
    try:
        make_folders((tmp_path / "p" / name).parent)
        (tmp_path / "p" / name).write_text("deep")
        assert (copy_of(tmp_path / "p") / name).read_text() == "deep"
    finally:
        remove_tree(tmp_path)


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
    checkout = ProjectCopier(source / "apps/one")

    checkout.copy_to(tmp_path / "copy")

    assert names(tmp_path / "copy") == ["apps/one/main", "shared/lib"]
    assert git(tmp_path / "copy" / checkout.project, "ls-files") == "main\n"


def test_a_broken_repository_is_not_taken_for_a_plain_folder(tmp_path):
    source = write(tmp_path / "p", {".git": "gitdir: /nowhere/at/all\n"})
    with pytest.raises(JobError, match=r"git failed in .*not a git repository"):
        ProjectCopier(source)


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

    ProjectCopier(source).copy_to(copy)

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
