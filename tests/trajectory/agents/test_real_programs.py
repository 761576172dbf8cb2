"""Evals with the real Claude Code and Codex, against a scripted model."""

import pytest

from tests.trajectory.real_agents import VENDORS, job, say, shell

pytestmark = pytest.mark.parametrize("vendor", VENDORS)


def test_one_prompt(project, real_agents, vendor):
    project.write("a.py", "foo = 1\n")
    project.write("rules.yaml", "trajectory: [{type: final_text, contains: Renamed}]")
    real_agents.scripts = {"Rename foo": [shell(vendor, "sed -i s/foo/bar/ a.py"), say("Renamed.")]}
    real_agents.jobs(
        rename=job(vendor, {"prompt": "Rename foo."}, files=["a.py"], assertions="rules.yaml", check="grep bar a.py")
    )
    real_agents.run("evals", expect=0)
