"""`session-info.txt`: how to reach a job's containers while they run."""

from collections.abc import Mapping

from lanes.engine.job_context import JobContext
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.ports import LOOPBACK
from lanes.executors.docker.shell_protocol import SH

FILE = "session-info.txt"


def announce(
    ctx: JobContext, daemon: Daemon, role: str, name: str, ports: Mapping[str, int], published: Mapping[int, int]
) -> None:
    machine = f" on the machine of {daemon.endpoint.url}" if ports and daemon.remote else ""
    addresses = [f"{key}: {LOOPBACK}:{published[port]}{machine} (port {port} inside)" for key, port in ports.items()]
    shell = f"shell: docker exec -it {name} {SH}"
    with (ctx.paths.folder / FILE).open("a", encoding="utf-8") as file:
        file.write(ctx.output.masker.mask_text("\n  ".join([f"{role} {name}", *addresses, shell])) + "\n")
    for line in [*addresses, shell] if ctx.run.plan.request.hold else addresses:
        ctx.output.progress(f"{role}, {line}", lasting=True)
