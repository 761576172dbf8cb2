"""Proves Lanes under faults: a campaign of disturbed runs, and fuzzers for its readers."""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
