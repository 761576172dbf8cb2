"""Checks that the image of a job with a `python` key has that Python."""

from lanes.config.python_version import parse_python
from lanes.engine.cancellation import Stopped
from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError

_PRINT_VERSION = (
    "import platform, sys; "
    "print('%s-%d.%d.%d' % ((platform.python_implementation(),) + sys.version_info[:3])"
    " + 't' * ('t' in getattr(sys, 'abiflags', '')))"
)
_ASK_EACH_PYTHON = 'for name in python python3; do if command -v $name >/dev/null; then $name -E -c "$1"; fi; done'


def check_container_python(supervisor: Supervisor) -> None:
    """Raise `JobError` if `python` or `python3` in the job's container is not the Python of its `python` key.

    An image may have neither program, as one does in which uv provides the Python.
    """
    python = supervisor.job.python
    if python is None or python.source != "key" or python.version is None:
        return
    answer = supervisor.paths.scratch / "container-python.txt"
    command = ["sh", "-c", _ASK_EACH_PYTHON, "sh", _PRINT_VERSION]
    [status] = supervisor.execute(ProcessSpec(command=command, stdout=answer))
    if status.stopped:
        raise Stopped
    for line in answer.read_text(errors="replace").splitlines():
        actual = parse_python(line)
        if actual and not python.version.agrees_with(actual):
            raise JobError(
                f"its image has {actual}, but the job is for {python.version}. "
                "Use an image with that Python, as in `container: python:${{ matrix.python }}`"
            )
