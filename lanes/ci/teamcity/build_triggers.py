"""Groups the lanes by the triggers that start them, and writes those triggers in Kotlin."""

import re
from collections import defaultdict
from collections.abc import Sequence

from lanes.ci.teamcity.kotlin import block, inline_block, string, verbatim_string
from lanes.config.load import Project
from lanes.pipeline.triggers import is_schedule, lane_triggers


def group_by_trigger(project: Project, lanes: Sequence[str]) -> dict[tuple[str, ...], list[str]]:
    """Return each different set of lanes that some trigger starts, with the triggers that start exactly that set.

    A TeamCity build always starts all its dependencies, so each set needs a merge build of its own. The first set has
    every lane, even if no trigger starts them all, because that is the build to start by hand.
    """
    lanes_by_trigger = defaultdict(list)
    for lane in lanes:
        for trigger in lane_triggers(project, lane, "teamcity"):
            lanes_by_trigger[trigger].append(lane)
    groups: dict[tuple[str, ...], list[str]] = {tuple(lanes): []}
    for trigger, started_lanes in lanes_by_trigger.items():
        groups.setdefault(tuple(started_lanes), []).append(trigger)
    return groups


def triggers_block(triggers: Sequence[str], branches: Sequence[str]) -> list[str]:
    """Return the `triggers` block of a merge build. `branches` has the rules of the branch filter for pushes."""
    lines = []
    for trigger in triggers:
        lines += _schedule_triggers(trigger) if is_schedule(trigger) else [_vcs_trigger(branches)]
    return block("triggers", *lines)


def _vcs_trigger(branches: Sequence[str]) -> str:
    """Return the trigger for pushes. See https://www.jetbrains.com/help/teamcity/branch-filter.html"""
    if not branches:
        return "vcs {}"
    rules = [rule if re.match(r"[+-](pr)?:", rule) else f"+:{rule}" for rule in branches]
    if all(rule.startswith("-") for rule in rules):
        rules.insert(0, "+:*")
    return inline_block("vcs", "branchFilter = " + verbatim_string("\n".join(rules)))


def _schedule_triggers(schedule: str) -> list[str]:
    """Return the one or two TeamCity triggers that together fire at the times of a standard cron schedule.

    TeamCity counts weekdays from 1, not from 0. It also takes either a day of the month or a weekday, with "?" for the
    other, whereas cron fires on both. See https://www.jetbrains.com/help/teamcity/cron-expressions-in-teamcity.html
    """
    minutes, hours, day, month, weekday = schedule.split(" ")
    # A number after "/" is a step and not a weekday, so it stays as it is.
    weekday = re.sub(r"(?<![/\d])\d+", lambda match: str(int(match[0]) + 1), weekday)
    day_fields = []
    if day != "*":
        day_fields.append((day, "?"))
    if weekday != "*":
        day_fields.append(("?", weekday))
    if not day_fields:
        day_fields.append(("*", "?"))
    lines = []
    for day_of_month, day_of_week in day_fields:
        fields = {
            "minutes": minutes,
            "hours": hours,
            "dayOfMonth": day_of_month,
            "month": month,
            "dayOfWeek": day_of_week,
            "timezone": "UTC",
        }
        assignments = [f"{name} = {string(value)}" for name, value in fields.items()]
        lines += block(
            "schedule",
            *block("schedulingPolicy = cron", *assignments),
            'branchFilter = "+:<default>"',
            "triggerBuild = always()",
            "withPendingChangesOnly = false",
        )
    return lines
