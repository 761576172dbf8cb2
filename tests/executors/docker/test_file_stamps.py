from contextlib import closing

import pytest

from lanes.executors.docker.container_paths import ContainerWorkspace
from lanes.executors.docker.control_shell import ENTRYPOINT, ControlShell
from lanes.executors.docker.file_transfer import FileTransfer


@pytest.fixture
def control(daemon, api, busybox):
    container = api.create_container(busybox, entrypoint=ENTRYPOINT, stdin_open=True)["Id"]
    try:
        with closing(ControlShell(daemon, container)) as control:
            yield control
    finally:
        api.remove_container(container, force=True)


def test_an_old_report_keeps_its_stamp_when_the_kernel_forgets_it_and_when_the_tools_are_gone(control):
    control.ask("write", "mkdir /work; cd /work; for n in 1 2 3 4 5; do echo $n > $n.xml; done; ln -s 1.xml link.xml")
    files = FileTransfer(control, ContainerWorkspace("/work", (), ()))
    before = files.stamps(["*.xml"])
    assert len(before) == 6
    assert len(set(before.values())) == 5
    assert control.kill_and_restart()
    assert files.stamps(["*.xml"]) == before
    control.ask("remove", "rm /bin/stat /bin/md5sum")
    assert files.stamps(["*.xml"]) == before
