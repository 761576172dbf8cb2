import json

import pytest

from lanes.trajectory.tool_kinds import kind_of
from lanes.trajectory.transcripts.model import Usage
from lanes.trajectory.transcripts.read_transcript import read_transcript
from tests.trajectory.samples import atif_step, atif_trajectory

DONE = atif_step(message="Done.")
CHILD = atif_trajectory(atif_step(("Bash", {"command": "ls"})), atif_step(message="Child."), trajectory_id="child")
BARE_RESULT = atif_step(message='{"commands": ["rm x"]}', observation={"results": [{"content": "out"}]})


def delegation(**reference):
    return atif_step(("delegate", {}), result={"subagent_trajectory_ref": [reference]})


@pytest.fixture
def read_run(tmp_path):
    """Reads a trajectory, after writing others under their names."""

    def read(trajectory, **others):
        (tmp_path / "run").mkdir()
        for name, content in {"main": trajectory, **others}.items():
            (tmp_path / "run" / name).write_text(json.dumps(content))
        return read_transcript(tmp_path / "run/main")

    return read


@pytest.mark.parametrize("is_embedded", [True, False])
def test_a_sub_agents_calls_follow_the_call_that_starts_it(read_run, is_embedded):
    launch = delegation(trajectory_id="child") if is_embedded else delegation(trajectory_path="child")
    embedded = [CHILD] if is_embedded else []
    run = read_run(atif_trajectory(launch, atif_step(("Edit", {})), DONE, subagent_trajectories=embedded), child=CHILD)
    assert [kind_of(run, call) for call in range(len(run.calls))] == ["subagent", "shell", "write"]
    assert (run.final_text, run.outcome, run.gap) == ("Done.", "success", "")


def test_a_continuation_is_read_without_the_steps_that_it_copies(read_run):
    first = atif_step(("a", {}), metrics={"prompt_tokens": 5, "completion_tokens": 1, "cost_usd": 0.5})
    last = atif_step(("mark_task_complete", {}), metrics={"prompt_tokens": 7, "completion_tokens": 2})
    rest = atif_trajectory(first | {"is_copied_context": True}, last, final_metrics={"total_cost_usd": 0.75})
    run = read_run(atif_trajectory(first, continued_trajectory_ref="rest"), rest=rest)
    assert (run.calls.names, run.outcome, run.gap) == (["a", "mark_task_complete"], "success", "")
    assert run.usage == Usage(12, 3, 0.75)


@pytest.mark.parametrize(
    ("trajectory", "gap"),
    [
        (atif_trajectory(delegation(trajectory_id="lost"), DONE), "a sub-agent ran"),
        (atif_trajectory(delegation(trajectory_path="lost"), DONE), "not another file"),
        (atif_trajectory(delegation(trajectory_path="../outside"), DONE), "not another file"),
        (atif_trajectory(delegation(trajectory_path="other"), DONE), "not an ATIF trajectory"),
        (atif_trajectory(DONE, subagent_trajectories=[CHILD]), "no step refers"),
        (atif_trajectory(DONE, continued_trajectory_ref="main"), "not another file"),
        (atif_trajectory(DONE | {"is_copied_context": True}, DONE), "its start is missing"),
        (atif_trajectory(DONE, DONE | {"step_id": 3}), "step 2 of a trajectory is missing"),
        (atif_trajectory(BARE_RESULT, DONE), "not recorded as a tool call"),
        (atif_trajectory(DONE | {"tool_calls": {"function_name": "Bash"}}), "cannot be read"),
        (atif_trajectory(), "no steps"),
    ],
)
def test_what_may_hide_a_call_is_a_gap(read_run, tmp_path, trajectory, gap):
    (tmp_path / "outside").write_text(json.dumps(CHILD))
    assert gap in read_run(trajectory, other={"steps": []}).gap


@pytest.mark.parametrize("last", [atif_step(("Bash", {})), {"source": "user", "message": "Go on."}])
def test_a_run_that_ends_without_an_answer_is_unfinished(read_run, last):
    assert read_run(atif_trajectory(DONE, last)).outcome == "incomplete"


def test_a_missing_continuation_leaves_the_run_unfinished(read_run):
    assert read_run(atif_trajectory(DONE, continued_trajectory_ref="lost")).outcome == "incomplete"


def test_steps_of_claudes_sub_agent_explain_its_launch_and_are_not_the_answer(read_run):
    inline = [step | {"step_id": None, "extra": {"is_sidechain": True}} for step in CHILD["steps"]]
    run = read_run(atif_trajectory(atif_step(("Agent", {"prompt": "Look."})), DONE, *inline))
    assert (run.calls.names, run.final_text, run.outcome, run.gap) == (["Agent", "Bash"], "Done.", "success", "")


def test_one_result_of_terminus_answers_all_of_a_steps_commands(read_run):
    batch = atif_step(("a", {}), ("b", {}), observation={"results": [{"content": "out"}]})
    run = read_run(atif_trajectory(batch, BARE_RESULT, DONE, agent={"name": "terminus-2"}))
    assert (run.calls.statuses, run.gap) == (["unknown", "unknown"], "")
