"""Computes the digest of a Python value."""

from hashlib import sha256


def digest_of(value: object) -> str:
    """Return a digest of a value's `repr`. The value may hold text that is not valid Unicode."""
    return sha256(ascii(value).encode()).hexdigest()
