"""Tests Lanes under faults, with a campaign of disturbed runs and with fuzzers for the code that reads files."""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
