"""Print the JSON Schema of lanes.yaml, which lets an editor complete and validate that file."""

import argparse
import json

from lanes.config.json_schema import schema

EXAMPLE = "lanes schema > lanes.schema.json"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add nothing, because this command takes no arguments."""


def execute(args: argparse.Namespace) -> int:
    print(json.dumps(schema(), indent=1))
    return 0
