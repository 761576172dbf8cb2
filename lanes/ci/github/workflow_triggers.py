"""Builds the `on` section of the workflow, and the `if` conditions that start each lane only when it is due."""

from collections.abc import Iterable

from lanes.ci.github.workflow_yaml import YamlMap, expression
from lanes.config.load import Project
from lanes.errors import UsageError
from lanes.pipeline.layout import Layout
from lanes.pipeline.triggers import MANUAL, is_schedule, lane_triggers

CHANGES_JOB = "changes"  # This workflow job lists the lanes that their `ci.paths` leave out.
_MANUAL_EVENT = "workflow_dispatch"
_IS_TAG = "github.ref_type == 'tag'"

# Path filters apply only to changes that have yet to be merged. A push runs every lane, because the commit before it
# may have failed. For a pull request, `github.sha` is a merge whose first parent is the base branch:
# https://docs.github.com/en/actions/reference/workflows-and-actions/events-that-trigger-workflows#pull_request
HAS_BASE = "github.event_name == 'pull_request' || github.event_name == 'merge_group'"
BASE_COMMIT = "github.event_name == 'pull_request' && format('{0}^1', github.sha) || github.event.merge_group.base_sha"


class WorkflowTriggers:
    """The events that start the workflow, and the lanes that each of them starts."""

    def __init__(self, project: Project, layout: Layout) -> None:
        self._project = project
        self._layout = layout
        self._by_lane = {lane: lane_triggers(project, lane, "github") for lane in layout.lanes}
        self._all = list(dict.fromkeys(trigger for triggers in self._by_lane.values() for trigger in triggers))
        self._has_tags = "tag" in self._all
        if project.settings.ci.github.tags and not self._has_tags:
            raise UsageError("'ci.github.tags' would start nothing, because no lane has 'tag' in its 'triggers'.")
        self.has_path_filters = self.is_filtered(layout.lanes)

    def events(self) -> YamlMap:
        """Return the workflow's `on` section."""
        settings = self._project.settings.ci.github
        push = {}
        # With a filter for only branches or only tags, GitHub ignores pushes of the other kind.
        if "push" in self._all and (settings.branches or self._has_tags):
            push["branches"] = list(settings.branches) or ["**"]
        if self._has_tags:
            push["tags"] = list(settings.tags) or ["**"]
        events: YamlMap = {"push": push} if push or "push" in self._all else {}
        events |= {name: {} for name in ("pull_request", "merge_group") if name in self._all}
        if schedules := [{"cron": trigger} for trigger in self._all if is_schedule(trigger)]:
            events["schedule"] = schedules
        return events | {_MANUAL_EVENT: {}}

    def current_trigger(self) -> str:
        """Return the value for `lanes merge --trigger`, with an expression for the event that started the workflow."""
        alternatives = [f"github.event_name == '{_MANUAL_EVENT}' && '{MANUAL}'"]
        if any(map(is_schedule, self._all)):
            alternatives.append("github.event.schedule")
        if self._has_tags:
            alternatives.append(f"{_IS_TAG} && 'tag'")
        return "github:" + expression(" || ".join([*alternatives, "github.event_name"]))

    def is_filtered(self, lanes: Iterable[str]) -> bool:
        """Return whether one of the lanes has `ci.paths`."""
        return any(self._project.lanes[lane].ci.paths for lane in lanes)

    def any_is_due(self, lanes: Iterable[str]) -> str:
        """Return the condition that one of the lanes has to run, or "" if that always holds.

        If the job that looks at the paths has failed or was skipped, its output is empty, and so names no lane.
        """
        alternatives = []
        for lane in lanes:
            conditions = [self.any_is_triggered([lane])]
            if self.is_filtered([lane]):
                lane_id = self._layout.lane_ids[lane]
                conditions.append(f"""!contains(needs.{CHANGES_JOB}.outputs.unchanged, '"{lane_id}"')""")
            alternatives.append(all_of(*conditions))
        return " || ".join(alternatives) if all(alternatives) else ""

    def any_is_triggered(self, lanes: Iterable[str]) -> str:
        """Return the condition that the event starts one of the lanes, or "" if every event does."""
        triggers = dict.fromkeys(trigger for lane in lanes for trigger in self._by_lane[lane])
        if len(triggers) == len(self._all):
            return ""
        return " || ".join([f"github.event_name == '{_MANUAL_EVENT}'", *map(self._is_trigger, triggers)])

    def _is_trigger(self, trigger: str) -> str:
        if is_schedule(trigger):
            return f"github.event.schedule == '{trigger}'"
        if trigger == "tag":
            return _IS_TAG
        if trigger == "push" and self._has_tags:
            return "github.event_name == 'push' && github.ref_type != 'tag'"
        return f"github.event_name == '{trigger}'"


def all_of(*conditions: str) -> str:
    """Return the condition that all of these hold. An empty one always does."""
    given = [condition for condition in conditions if condition]
    return " && ".join(f"({condition})" if "||" in condition and len(given) > 1 else condition for condition in given)


def as_condition(text: str) -> str:
    """Return a value for `if`. One that starts with "!" needs `${{ }}`, because that character starts a tag in YAML."""
    return expression(text) if text.startswith("!") else text
