"""Computes the digests of values that are stored in place of the values themselves."""

from __future__ import annotations

from hashlib import pbkdf2_hmac, sha256


def quick_digest(value: object) -> str:
    """Return a digest of a value's `repr`, which may hold text that is not valid Unicode."""
    return sha256(ascii(value).encode()).hexdigest()[:32]


def slow_digest(data: bytes, salt: bytes) -> str:
    """Return a digest of data that may hold a secret. A weak password could be guessed from a quick digest."""
    return pbkdf2_hmac("sha256", data, salt, 100_000).hex()
