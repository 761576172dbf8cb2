"""Times an eval beside a shell loop that only starts the same agent program, against a scripted model."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import LANES, Row, command, time_in_turns
from tests.support import Project
from tests.trajectory.real_agents import ARGS, RealAgents, job, say, shell

TRIALS = 10
PROMPT = "Rename foo."
BARE_COMMANDS = {
    "claude": ["claude", "-p", PROMPT, "--output-format", "stream-json", "--verbose", "--allowedTools", "Bash"],
    "codex": ["codex", "exec", "--json", "--skip-git-repo-check", "-s", "workspace-write", *ARGS["codex"], PROMPT],
}


def rows(folder: Path) -> Iterator[Row]:
    for vendor, bare_command in BARE_COMMANDS.items():
        project = Project(folder / vendor)
        project.write("a.py", "foo = 1\n")
        project.write(
            "rules.yaml", json.dumps({"trajectory": [{"type": "count", "tool": "shell", "min": 1, "max": 1}]})
        )
        agents = RealAgents(project, folder / f"{vendor}-model")
        agents.scripts = {PROMPT: [shell(vendor, "sed -i s/foo/bar/ a.py"), say("Done.")]}
        agents.jobs(rename=job(vendor, {"prompt": PROMPT}, files=["a.py"], assertions="rules.yaml", repeat=TRIALS))
        one_trial = (
            f'export HOME=$(mktemp -d -p {shlex.quote(str(folder))}); mkdir ~/work; cp a.py ~/work; cd ~/work; "$@"'
        )
        loop = f"seq {TRIALS} | xargs -P2 -I@@ {shlex.join(['sh', '-ec', one_trial, 'sh', *bare_command])}"
        ours, theirs = time_in_turns(
            command([*agents.isolated(), LANES, "run", "-j", "2"], project.root),
            command([*agents.isolated(), "sh", "-c", loop], project.root),
            rounds=3,
        )
        yield Row(f"{TRIALS} confined and graded trials of {vendor}", ours, "a bare xargs -P2", theirs, max_ratio=1.5)
