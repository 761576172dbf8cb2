"""Pins the actions of a generated workflow, and keeps the updates that Dependabot or a user has made to them.

The workflow has a comment with a checksum of each `uses` as Lanes generated it, in the order of the file. While Lanes
would still generate that same value, whatever version the file now has for it is an update, and stays. Once the config
or a new version of Lanes asks for another value, that one wins.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from lanes.text import checksum

# Each action is pinned to a commit, because a tag can be moved to other code. The tag is kept for a comment.
# See https://docs.github.com/en/actions/reference/security/secure-use#using-third-party-actions
_PINNED_ACTIONS = {
    "checkout": ("de0fac2e4500dabe0009e67214ff5f5447ce83dd", "v6.0.2"),
    "setup-python": ("a309ff8b426b58ec0e2a45f0f869d46889d02405", "v6.2.0"),
    "upload-artifact": ("bbbca2ddaa5d8feaa63e36b76fdaad77386f024f", "v7.0.0"),
    "download-artifact": ("3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c", "v8.0.1"),
    "cache/restore": ("27d5ce7f107fe9357f9df03efb73ab90386fccae", "v5.0.5"),
    "cache/save": ("27d5ce7f107fe9357f9df03efb73ab90386fccae", "v5.0.5"),
}
_RECORD = "# Updates to the versions of actions are kept. These checksums recognise them:"


class _Use(NamedTuple):
    """One `uses` value in a workflow's text."""

    value: str
    start: int
    end: int  # This is the end of its line, so the span includes a comment such as `# v6.0.2`.

    @property
    def action(self) -> str:
        return self.value.partition("@")[0]


def pinned_action(name: str) -> str:
    """Return the `uses` value for one of the actions that Lanes itself uses, such as "checkout"."""
    commit, _ = _PINNED_ACTIONS[name]
    return f"actions/{name}@{commit}"


def with_action_versions(generated: str, existing: str) -> str:
    """Return the generated workflow with a tag beside each pinned commit, and the updates in the `existing` one."""
    uses = list(_find_uses(generated))
    tags = {pinned_action(name): tag for name, (_, tag) in _PINNED_ACTIONS.items()}
    updates = _recorded_lines(existing)
    text = generated
    for use in reversed(uses):
        line = generated[use.start : use.end] + (f" # {tags[use.value]}" if use.value in tags else "")
        action, updated_line = updates.get(checksum(use.value), (use.action, line))
        text = text[: use.start] + (updated_line if action == use.action else line) + text[use.end :]
    notice, _, body = text.partition("\n")
    return "\n".join([notice, " ".join([_RECORD, *(checksum(use.value) for use in uses)]), body])


def _recorded_lines(text: str) -> dict[str, tuple[str, str]]:
    """Return the action and the rest of the line of each `uses`, by the checksum of the value that was generated."""
    record = re.search(rf"(?m)^{re.escape(_RECORD)}(.*)$", text)
    try:
        pairs = list(zip(record[1].split(), _find_uses(text), strict=True)) if record else []
    except (yaml.YAMLError, ValueError):  # Somebody has edited more than versions, so the file is replaced as a whole.
        return {}
    return {key: (use.action, text[use.start : use.end]) for key, use in reversed(pairs)}


def _find_uses(text: str) -> Iterator[_Use]:
    """Yield the `uses` of each job and step, in the order of the text. One that an alias repeats counts once."""
    nodes = {}
    for job in _children(_member(yaml.compose(text, yaml.SafeLoader), "jobs")):
        for part in (job, *_children(_member(job, "steps"))):
            if isinstance(node := _member(part, "uses"), yaml.ScalarNode):
                nodes[node.start_mark.index] = node
    for start, node in sorted(nodes.items()):
        yield _Use(node.value, start, f"{text}\n".index("\n", node.end_mark.index))


def _member(node: yaml.Node | None, name: str) -> yaml.Node | None:
    members = node.value if isinstance(node, yaml.MappingNode) else []
    return next((value for key, value in members if key.value == name), None)


def _children(node: yaml.Node | None) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [value for _, value in node.value]
    return node.value if isinstance(node, yaml.SequenceNode) else []
