"""Lets a later teardown tell whether it has the same secrets as the run had."""

from lanes.text import checksum


def fingerprint(run_id: str, value: str) -> str:
    """Return a 12-bit checksum of a secret: enough to notice another value, and too little to verify a guess."""
    return checksum(run_id + value)[:3]
