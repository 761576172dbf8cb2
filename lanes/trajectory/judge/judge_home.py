"""Gives a judge a home of its own, which has the job's login and nothing that the agent has written."""

import posixpath
from collections.abc import Iterable

from lanes.engine.supervisor import Supervisor
from lanes.trajectory.agents.agent_home import AgentHome
from lanes.trajectory.agents.agent_process import job_cwd

# Each of these variables names a folder that a vendor's program uses in place of this part of the home.
_REDIRECTS = {
    "CLAUDE_CONFIG_DIR": ".claude/",
    "CODEX_HOME": ".codex/",
    "CURSOR_CONFIG_DIR": ".cursor/",
    "GEMINI_CLI_HOME": "",  # Gemini CLI looks for its .gemini in this folder.
}


class JudgeHome(AgentHome):
    """The new home at `path`. Create this before the agent starts, because it then reads the `login_files`."""

    def __init__(self, supervisor: Supervisor, path: str, login_files: Iterable[str]) -> None:
        super().__init__(supervisor, path)
        self._redirects = {name: part for name, part in _REDIRECTS.items() if supervisor.env.get(name)}
        self._login = {name: content for name in login_files if (content := self._read_jobs_file(name))}

    def create(self) -> dict[str, str]:
        """Make the folder, and return the variables that lead the judge's program to it."""
        self.write(self._login | {f"{part}.keep": b"" for part in ("", *self._redirects.values())})
        folders = {"HOME": ""} | self._redirects
        return {name: posixpath.normpath(f"{self.path}/{part}") for name, part in folders.items()}

    def _read_jobs_file(self, name: str) -> bytes | None:
        """Return the content of the file that a program with the job's variables has for this file of its home."""
        supervisor = self._supervisor
        for variable, part in self._redirects.items():
            if name.startswith(part or ".gemini/"):
                folder = posixpath.join(supervisor.executor.path(job_cwd(supervisor)), supervisor.env[variable])
                return AgentHome(supervisor, folder).read(name.removeprefix(part))
        return AgentHome(supervisor, supervisor.env.get("HOME", "/")).read(name)
