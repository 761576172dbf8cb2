"""Formats a GitHub workflow as YAML that is easy to read, and that YAML 1.1 and 1.2 parsers read alike."""

import re
from collections.abc import Mapping

import yaml

# Each action is pinned to a commit, because a tag can be moved to other code. The tag is kept for a comment.
# See https://docs.github.com/en/actions/reference/security/secure-use#using-third-party-actions
PINNED_ACTIONS = {
    "checkout": ("de0fac2e4500dabe0009e67214ff5f5447ce83dd", "v6.0.2"),
    "setup-python": ("a309ff8b426b58ec0e2a45f0f869d46889d02405", "v6.2.0"),
    "upload-artifact": ("bbbca2ddaa5d8feaa63e36b76fdaad77386f024f", "v7.0.0"),
    "download-artifact": ("3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c", "v8.0.1"),
}
MAX_INLINE_ITEMS = 16
_NEVER_WRAP = 1 << 20


def pinned_action(name: str) -> str:
    """Return the `uses` value for one of the `PINNED_ACTIONS`."""
    commit, _ = PINNED_ACTIONS[name]
    return f"actions/{name}@{commit}"


def expression(text: str) -> str:
    """Wrap the text in `${{ }}`, so that GitHub evaluates it."""
    return "${{ " + text + " }}"


def escape_expressions(text: str) -> str:
    """Escape each `${{` in the text, so that GitHub shows it literally and evaluates nothing."""
    return text.replace("${{", expression("'${{'"))


def dump_workflow(workflow: Mapping[str, object], comment: str) -> str:
    """Return the workflow as YAML text that starts with `comment`.

    Each pinned action gets its version as a trailing comment, such as `# v6.0.2`, and each job a blank line before it.
    """
    text = yaml.dump(workflow, Dumper=_WorkflowDumper, sort_keys=False, allow_unicode=True, width=_NEVER_WRAP)
    for name, (_, tag) in PINNED_ACTIONS.items():
        text = re.sub(rf"(?m)^      - uses: {pinned_action(name)}$", rf"\g<0> # {tag}", text)
    head, _, jobs = text.partition("\njobs:\n")
    spaced_jobs = re.sub(r"(?m)^  \w+:$", r"\n\g<0>", jobs)
    return f"# {comment}\n{head}\n\njobs:{spaced_jobs}"


class _WorkflowDumper(yaml.SafeDumper):
    """Dumps YAML in the style of a hand-written workflow."""

    def ignore_aliases(self, data: object) -> bool:
        """Write a repeated value in full each time, instead of as an anchor and an alias."""
        return True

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


_WorkflowDumper.add_representer(str, _WorkflowDumper.represent_text)
_WorkflowDumper.add_representer(list, _WorkflowDumper.represent_items)
