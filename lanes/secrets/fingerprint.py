"""Lets a later teardown tell whether it has the same secrets as the run had."""

from lanes.text import checksum


def fingerprint(run_id: str, value: str) -> str:
    """Twelve bits: enough to notice another value, and too few to confirm a guess."""
    return checksum(run_id + value)[:3]
