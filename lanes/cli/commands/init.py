"""Write a first lanes.yaml in this folder, based on its Nox sessions, its tox environments or its tests."""

import argparse
import os
from pathlib import Path

from lanes.app.first_config.config_text import starter_config
from lanes.config.locate import NOXFILE, yaml_file
from lanes.errors import UsageError
from lanes.plan.build import is_ci
from lanes.preflight.ignore_rules import add_ignore_rules
from lanes.system.filesystem import atomic_write

EXAMPLE = "lanes init && lanes run"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add nothing, because this command takes no arguments."""


def execute(args: argparse.Namespace) -> int:
    root = Path.cwd()
    if existing := yaml_file(root):
        raise UsageError(f"{existing} already exists. To start again, remove it first.")
    text = starter_config(root)
    with atomic_write(root / "lanes.yaml") as file:
        file.write(text.encode())
    print(f"Wrote lanes.yaml:\n\n{text}")
    noxfile = root / NOXFILE
    if noxfile.is_file() and b"register(" not in noxfile.read_bytes():
        print(f"To run the lane from Nox too, add `import lanes` to {NOXFILE}, and `lanes.register()` at its end.")
    add_ignore_rules(root, out=None, on_ci=is_ci("auto", os.environ))
    return 0
