"""A workflow as text that people can read, and that every YAML version reads alike."""

import re
from collections.abc import Mapping

import yaml

# A tag can be moved to other code, so each is pinned to a commit.
ACTIONS = {
    "checkout": ("de0fac2e4500dabe0009e67214ff5f5447ce83dd", "v6.0.2"),
    "setup-python": ("a309ff8b426b58ec0e2a45f0f869d46889d02405", "v6.2.0"),
    "upload-artifact": ("bbbca2ddaa5d8feaa63e36b76fdaad77386f024f", "v7.0.0"),
    "download-artifact": ("3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c", "v8.0.1"),
}


def action(name: str) -> str:
    return f"actions/{name}@{ACTIONS[name][0]}"


def expression(text: str) -> str:
    return f"${{{{ {text} }}}}"


def literal(text: str) -> str:
    """For a value in which GitHub would evaluate `${{ }}`."""
    return text.replace("${{", expression("'${{'"))


def dump(workflow: Mapping[str, object], comment: str) -> str:
    text = yaml.dump(workflow, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 20)
    for name, (_, version) in ACTIONS.items():
        text = re.sub(rf"(?m)^      - uses: {action(name)}$", rf"\g<0> # {version}", text)
    head, _, jobs = text.partition("\njobs:\n")
    spaced = re.sub(r"(?m)^  \w+:$", r"\n\g<0>", jobs)
    return f"# {comment}\n{head}\n\njobs:{spaced}"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def text(self, text: str) -> yaml.ScalarNode:
        style = None
        if not text.replace("\n", "").isprintable():
            style = '"'
        elif "\n" in text:
            style = "|"
        elif re.match(r"[-+.]?\d", text):
            style = "'"  # PyYAML does not know that 1e3 and 0o7 are numbers to GitHub
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def sequence(self, items: list[object]) -> yaml.SequenceNode:
        inline = len(items) <= 16 and not any(isinstance(item, dict) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=inline)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(list, _Dumper.sequence)
