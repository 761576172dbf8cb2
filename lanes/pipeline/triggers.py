"""Decides which events start a lane on each CI server.

A trigger is written as text here: the name of an event, such as "push", or the cron expression of a schedule.
"""

from typing import Literal

from lanes.config.load import Project
from lanes.config.model.schedule import Schedule
from lanes.errors import UsageError

Server = Literal["github", "teamcity"]
SERVERS: tuple[Server, ...] = ("github", "teamcity")
MANUAL = "manual"  # A start by hand runs every lane.
EVENTS: dict[Server, tuple[str, ...]] = {
    "github": ("push", "pull_request", "merge_group", "tag"),
    "teamcity": ("push",),
}


def lane_triggers(project: Project, lane: str, server: Server) -> list[str]:
    """Return the triggers that the lane sets, or else the project's, or else the default ones."""
    for ci in (project.lanes[lane].ci, project.settings.ci):
        triggers = getattr(ci, server).triggers
        if triggers is not None:
            return list(dict.fromkeys(item.schedule if isinstance(item, Schedule) else item for item in triggers))
    return [event for event in EVENTS[server] if event != "tag" or project.settings.ci.github.tags]


def is_schedule(trigger: str) -> bool:
    """Return whether the trigger is a cron expression."""
    return " " in trigger


def always_starts_with(project: Project, lane: str, other: str) -> bool:
    """Return whether `lane` starts whenever `other` does, on every server and whatever files have changed."""
    if project.lanes[lane].ci.paths:
        return False
    for server in SERVERS:
        if not set(lane_triggers(project, lane, server)).issuperset(lane_triggers(project, other, server)):
            return False
    return True


def started_lanes(project: Project, lanes: list[str], trigger: str) -> list[str]:
    """Return those of the pipeline's `lanes` that a trigger such as "github:push" starts.

    Raise `UsageError` if there are none, because a merge of nothing would pass.
    """
    server, _, event = trigger.partition(":")
    if server not in SERVERS:
        raise UsageError(f"--trigger must start with {' or '.join(SERVERS)} and a colon, as in github:push.")
    started = [lane for lane in lanes if event == MANUAL or event in lane_triggers(project, lane, server)]
    if not started:
        raise UsageError(
            f"In this checkout's config, {event!r} starts no lane. "
            f"The CI server's pipeline is not the one that `lanes ci {server}` generates from it."
        )
    return started
