"""Stores records as JSON although they may hold file names that are not valid UTF-8, which msgspec alone refuses."""

import json
from typing import TypeVar

import msgspec

_Record = TypeVar("_Record", bound=msgspec.Struct)


def encode_record(record: msgspec.Struct) -> bytes:
    return json.dumps(msgspec.to_builtins(record), separators=(",", ":")).encode()


def decode_record(data: bytes, kind: type[_Record]) -> _Record:
    """Return the record that `encode_record` has written. Raise `ValueError` if it is damaged."""
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError:
        return msgspec.convert(json.loads(data), kind)
