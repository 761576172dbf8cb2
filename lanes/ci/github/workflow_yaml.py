"""Formats a GitHub workflow as YAML that is easy to read, and that YAML 1.1 and 1.2 parsers read alike."""

import json
import re
from collections.abc import Mapping

import yaml
from msgspec import Struct
from msgspec.structs import astuple

YamlMap = dict[str, object]

MAX_INLINE_ITEMS = 16
_NEVER_WRAP = 1 << 20


class OneLine(dict[str, object]):
    """A mapping that is written on one line, as an entry of a matrix is."""


class Step(dict[str, object]):
    """A step. One that several jobs have is written once, with an anchor that the other jobs refer to.

    See https://docs.github.com/en/actions/reference/workflows-and-actions/reusing-workflow-configurations
    """


def expression(text: str) -> str:
    """Wrap the text in `${{ }}`, so that GitHub evaluates it."""
    return "${{ " + text + " }}"


def escape_expressions(text: str) -> str:
    """Escape each `${{` in the text, so that GitHub shows it literally and evaluates nothing."""
    return text.replace("${{", expression("'${{'"))


def without_empty_values(mapping: Mapping[str, object]) -> YamlMap:
    """Return the mapping without the keys whose value is None, or is an empty text or collection."""
    return {key: value for key, value in mapping.items() if value not in (None, "", (), [], {})}


def as_yaml(value: object) -> object:
    """Return a value of the config as plain data. A section becomes a mapping with GitHub's keys, such as `if`."""
    if isinstance(value, Struct):
        members = dict(zip(value.__struct_encode_fields__, map(as_yaml, astuple(value)), strict=True))
        return without_empty_values(members)
    if isinstance(value, dict):
        return {name: as_yaml(member) for name, member in value.items()}
    return [as_yaml(item) for item in value] if isinstance(value, tuple | list) else value


def dump_workflow(workflow: Mapping[str, object], comment: str) -> str:
    """Return the workflow as YAML text that starts with `comment`, and has a blank line before each job."""
    text = yaml.dump(workflow, Dumper=_WorkflowDumper, sort_keys=False, allow_unicode=True, width=_NEVER_WRAP)
    head, _, jobs = text.partition("\njobs:\n")
    spaced_jobs = re.sub(r"(?m)^  '?[\w-]+'?:$", r"\n\g<0>", jobs)
    return f"# {comment}\n{head}\n\njobs:{spaced_jobs}"


class _WorkflowDumper(yaml.SafeDumper):
    """Dumps YAML in the style of a hand-written workflow."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, **kwargs)  # type: ignore[arg-type]
        self._step_nodes: dict[str, yaml.MappingNode] = {}

    def ignore_aliases(self, data: object) -> bool:
        """Write a repeated value in full each time. Only `represent_step` makes aliases."""
        return True

    def generate_anchor(self, node: yaml.Node) -> str:
        """Name a step's anchor after the step or its action, as in `&install-lanes`."""
        members = {key.value: value.value for key, value in node.value}
        title = members.get("name") or members.get("uses", "step").partition("@")[0].removeprefix("actions/")
        wanted = "-".join(re.findall("[a-z0-9]+", title.lower())) or "step"
        taken = set(self.anchors.values())
        candidates = (f"{wanted}-{number}" if number > 1 else wanted for number in range(1, len(taken) + 2))
        return next(name for name in candidates if name not in taken)

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """Indent the items of a list below their key, which PyYAML does not do by default."""
        super().increase_indent(flow, indentless=False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Write a string of several lines as a block, and quote one that is unprintable or starts like a number."""
        style = None
        if not text.replace("\n", "").isprintable():
            style = '"'
        elif "\n" in text:
            style = "|"
        elif re.match(r"[-+.]?\d", text):
            # PyYAML would leave 1e3 and 0o7 unquoted, but GitHub reads them as numbers:
            # https://github.com/actions/runner/blob/main/src/Sdk/WorkflowParser/Conversion/YamlObjectReader.cs
            style = "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_items(self, items: list[object]) -> yaml.SequenceNode:
        """Write a short list on one line, unless it holds a mapping."""
        inline = len(items) <= MAX_INLINE_ITEMS and not any(isinstance(item, dict) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=inline)

    def represent_one_line(self, mapping: OneLine) -> yaml.MappingNode:
        return self.represent_mapping("tag:yaml.org,2002:map", mapping, flow_style=True)

    def represent_step(self, step: Step) -> yaml.MappingNode:
        """Return the same node for equal steps, which PyYAML then writes as an anchor and its aliases."""
        node = self.represent_mapping("tag:yaml.org,2002:map", step)
        return node if list(step) == ["run"] else self._step_nodes.setdefault(json.dumps(step), node)


_WorkflowDumper.add_representer(str, _WorkflowDumper.represent_text)
_WorkflowDumper.add_representer(list, _WorkflowDumper.represent_items)
_WorkflowDumper.add_representer(OneLine, _WorkflowDumper.represent_one_line)
_WorkflowDumper.add_representer(Step, _WorkflowDumper.represent_step)
