"""`lanes fix-permissions`, and the repair of a job's own folders, for a caller who is not root."""

import os
import signal
import subprocess

import pytest
from docker.types import Mount

from tests.support import tool, unavailable

OTHER_USER = 2345

MAKE = """
mkdir -p project/build/closed/deep outside; cd project/build
touch file closed/deep/file twice ../beside ../../outside/file ../../outside/linked
ln twice closed/twice; ln -s ../../outside folder-link; ln -s ../../outside/file file-link; chmod 700 closed
"""


@pytest.fixture
def as_root(caller, api, busybox):
    def run(script):
        host = api.create_host_config(mounts=[Mount("/home", str(caller.home), "bind")], network_mode="none")
        container = api.create_container(busybox, ["sh", "-ec", script], working_dir="/home", host_config=host)
        api.start(container)
        assert api.wait(container)["StatusCode"] == 0
        api.remove_container(container)

    caller.jobs("job: {run: 'true'}")
    caller.own_everything()
    yield run
    run("rm -rf outside project/build project/beside project/.lanes")


def owners(folder):
    """Return the id of the owner of each path at or below `folder`, by its relative name."""
    return {str(path.relative_to(folder)): path.lstat().st_uid for path in (folder, *folder.rglob("*"))}


def containers_of_project(api, project):
    return api.containers(all=True, filters={"label": f"lanes.project={project.root}"})


def test_a_root_owned_tree_is_given_back_and_no_link_is_followed(caller, as_root):
    as_root(MAKE)
    caller.lanes("fix-permissions", "build", expect=0)
    inside = [caller / "build", *(caller / "build").rglob("*")]
    assert {path.lstat().st_uid for path in inside} == {caller.uid}
    assert (caller / "build/closed/deep/file").exists()

    as_root("ln outside/linked project/build/hard-link")
    assert "build/hard-link" in caller.lanes("fix-permissions", "build", expect=1).stderr
    for path in ("..", "build/folder-link", "build/folder-link/file"):
        assert "outside the project" in caller.lanes("fix-permissions", path, expect=2).stderr
    outside = [caller / "beside", caller.home / "outside", *(caller.home / "outside").iterdir()]
    assert {path.lstat().st_uid for path in outside} == {0}


def test_only_roots_files_change_and_they_keep_their_modes(caller, as_root, api):
    caller.write("build/own", "")
    caller.own_everything()
    as_root(f"cd project/build; touch ./-delete 'two words' others; chmod 640 ./-delete; chown {OTHER_USER} others")
    assert "2 paths" in caller.lanes("fix-permissions", "build", expect=0).stdout
    expected = dict.fromkeys([".", "own", "-delete", "two words"], caller.uid) | {"others": OTHER_USER}
    assert owners(caller / "build") == expected
    assert (caller / "build/-delete").stat().st_mode & 0o777 == 0o640
    assert containers_of_project(api, caller) == []


def test_a_single_file_is_given_back_without_its_neighbours(caller, as_root):
    as_root("mkdir project/build; touch project/build/file project/build/neighbour")
    assert "1 path " in caller.lanes("fix-permissions", "build/file", expect=0).stdout
    assert owners(caller / "build") == {".": 0, "file": caller.uid, "neighbour": 0}


def test_more_hard_links_than_one_command_takes_are_given_back(caller, as_root):
    as_root("mkdir -p project/build/a; cd project/build; (cd a; touch $(seq 520)); mkdir b; ln a/* b")
    assert "523 paths" in caller.lanes("fix-permissions", "build", expect=0).stdout
    assert set(owners(caller / "build").values()) == {caller.uid}


def test_a_file_system_that_is_mounted_below_the_path_is_left_alone(caller, as_root):
    as_root("mkdir -p project/build/mounted; touch project/build/file")
    mounted = caller / "build/mounted"
    if subprocess.run([tool("mount"), "-t", "tmpfs", "tmpfs", mounted], capture_output=True).returncode:
        unavailable("this user cannot mount a file system")
    try:
        (mounted / "file").touch()
        caller.lanes("fix-permissions", "build", expect=0)
        assert owners(caller / "build") == {".": caller.uid, "file": caller.uid, "mounted": 0, "mounted/file": 0}
    finally:
        subprocess.run([tool("umount"), mounted], check=True)


def test_docker_is_needed_only_if_there_is_something_to_change(caller, as_root):
    without_daemon = {"DOCKER_HOST": f"unix://{caller.home}/absent.sock"}
    assert "0 paths" in caller.lanes("fix-permissions", ".", env=without_daemon, expect=0).stdout
    as_root("mkdir project/build")
    assert "Docker is not reachable" in caller.lanes("fix-permissions", ".", env=without_daemon, expect=1).stderr


def test_a_remote_daemon_is_refused(caller, as_root, proxy):
    as_root("mkdir project/build")
    refused = caller.lanes("fix-permissions", "build", env={"DOCKER_HOST": proxy.remote_url}, expect=1)
    assert "cannot reach this machine's files" in refused.stderr
    assert owners(caller / "build") == {".": 0}


def test_a_path_that_is_missing_or_is_a_link_is_refused(caller, as_root):
    as_root("mkdir -p project/build/folder; ln -s folder project/build/link")
    assert "does not exist" in caller.lanes("fix-permissions", "absent", expect=2).stderr
    assert "is a link" in caller.lanes("fix-permissions", "build/link", expect=2).stderr
    assert set(owners(caller / "build").values()) == {0}


def write_job_that_mounts_its_folders(caller, image, then):
    """Define a host job whose container leaves closed folders of root and of another user in the job's folders."""
    fill = "for d in /job /tmp; do mkdir -m 700 $d/root $d/other; echo kept > $d/other/log; done"
    fill += f"; chown -R {OTHER_USER} /job/other /tmp/other"
    caller.write(
        "job.sh",
        f"""
        {tool("docker")} run --rm --network none -v "$LANES_JOB_DIR:/job" -v "$TMPDIR:/tmp" {image} sh -ec '{fill}'
        echo "$TMPDIR" > tmpdir
        {then}
        """,
    )
    caller.jobs("job: {run: sh -e job.sh}")
    caller.own_everything()


def assert_job_folders_are_reclaimed(caller, run):
    assert set(owners(run.job_folder("main/job")).values()) == {caller.uid}
    assert (run.job_folder("main/job") / "other/log").read_text() == "kept\n"
    assert not os.path.exists(caller.wait_for("tmpdir"))


def test_a_jobs_folders_are_given_back_from_any_user_when_it_ends(caller, as_root, busybox):
    write_job_that_mounts_its_folders(caller, busybox, then="true")
    assert_job_folders_are_reclaimed(caller, caller.run(expect=0))


def test_a_jobs_folders_are_given_back_after_lanes_is_killed(caller, as_root, busybox):
    write_job_that_mounts_its_folders(caller, busybox, then="sleep 600")
    run = caller.start("run")
    caller.wait_for("tmpdir")
    run.signal(signal.SIGKILL)
    assert_job_folders_are_reclaimed(caller, run.wait_for_guardian())
