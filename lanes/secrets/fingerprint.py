"""Computes short checksums of secrets, by which `lanes teardown` checks that it has the values that the run had."""

from lanes.text import checksum


def fingerprint(run_id: str, value: str) -> str:
    """Return a 12-bit checksum of a secret.

    That is enough to notice a changed value almost always, but too short to confirm a guess at the secret.
    """
    return checksum(run_id + value)[:3]
