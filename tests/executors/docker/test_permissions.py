import pytest
from docker.types import Mount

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
    run("rm -rf outside project/build project/beside")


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
