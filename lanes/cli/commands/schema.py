"""Prints the JSON Schema of lanes.yaml, for editors."""

import argparse
import json

from lanes.config.json_schema import schema

EXAMPLE = "lanes schema > lanes.schema.json"


def configure(parser: argparse.ArgumentParser) -> None:
    """It takes no arguments."""


def execute(args: argparse.Namespace) -> int:
    print(json.dumps(schema(), indent=1))
    return 0
