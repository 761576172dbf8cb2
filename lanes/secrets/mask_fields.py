"""Masks the secrets in every text field of a result or an event, before it is printed or saved.

Every text field is masked, so a new field or a new message cannot be forgotten. A class exempts its ids, folder names,
digests and enum values by listing those fields in its `unmasked_fields`.
"""

import os
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lanes.secrets.masker import Masker

Message = TypeVar("Message", bound=Struct)

_MSGPACK = msgspec.msgpack.Encoder(enc_hook=os.fspath)


def mask_fields(message: Message, masker: Masker) -> Message:
    """Return the message with its text masked and valid for JSON. The original is never changed.

    A message that needs no change is returned as it is.
    """
    if not _may_need_masking(message, masker):
        return message
    exempt = getattr(message, "unmasked_fields", ())
    changes = {}
    for name in message.__struct_fields__:
        if name not in exempt:
            changes[name] = _mask_value(getattr(message, name), masker)
    return replace(message, **changes)


def _may_need_masking(message: Struct, masker: Masker) -> bool:
    """Return whether the message holds a secret, or a value that cannot be encoded.

    The whole message is searched at once, which is several times faster than one search for each field.

    MessagePack stores text without escapes, so a secret in any field is also in the encoded message.
    """
    try:
        encoded = _MSGPACK.encode(message)
    except (UnicodeEncodeError, OverflowError):  # A file name is not UTF-8, or a number has more than 64 bits.
        return True
    return masker.holds(encoded, use_prefilter=False)


def _mask_value(value: Any, masker: Masker) -> Any:
    if isinstance(value, str):
        return masker.clean(value)
    if isinstance(value, Struct):
        return mask_fields(value, masker)
    if isinstance(value, dict):
        return {_mask_value(key, masker): _mask_value(item, masker) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return type(value)(_mask_value(item, masker) for item in value)
    return value
