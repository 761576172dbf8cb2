import os
import signal
import socket
import subprocess

import psutil

from tests.support import LANES, Project, is_running, tool, wait_until


class Caller(Project):
    def __init__(self, home, docker_group):
        super().__init__(home / "project")
        self.home = home
        self.uid = os.getuid() or 4321
        self._as_user = []
        if os.getuid() == 0:
            # It may read everything, because the interpreter may be in root's home. It may write only its own.
            reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
            user = [f"--reuid={self.uid}", f"--regid={self.uid}", f"--groups={docker_group}"]
            self._as_user = [tool("setpriv"), *user, *reading]

    def own_everything(self):
        if self._as_user:
            subprocess.run(["chown", "-hR", f"{self.uid}:{self.uid}", self.home], check=True)

    def start(self, *args, env=None, **options):
        env = {"HOME": self.home, "TMPDIR": None, **(env or {})}
        return super().start(*args, env=env, program=[*self._as_user, *LANES], **options)


def containers_of(api, run_id):
    return api.containers(all=True, filters={"label": f"lanes.run={run_id}"})


def left_by(api, run_id):
    networks = api.networks(filters={"label": f"lanes.run={run_id}"})
    return [container["Names"] for container in containers_of(api, run_id)] + [network["Name"] for network in networks]


def wait_for_log(command, text, job="*"):
    """Until a job of the running command has printed it. Returns the run's id."""

    def printed():
        assert command.process.poll() is None, command.output
        return any(text in log.read_text() for log in command.folder.glob(f"jobs/{job}/output.log"))

    wait_until(printed)
    return command.folder.resolve().name


def kill_every_process(run):
    processes = [leader := psutil.Process(run.process.pid), *leader.children()]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in processes:
            process.send_signal(number)
    run.wait()
    wait_until(lambda: not any(is_running(process.pid) for process in processes))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def remove_docker_objects_of(api, project):
    """Remove the containers and networks that a failed test has left behind."""
    own = {"label": f"lanes.project={project.root}"}
    for container in api.containers(all=True, filters=own):
        api.remove_container(container, force=True)
    for network in api.networks(filters=own):
        api.remove_network(network["Id"])
