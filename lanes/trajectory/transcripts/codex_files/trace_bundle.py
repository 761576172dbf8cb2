"""Reads the tool calls in a trace, which Codex writes if `CODEX_ROLLOUT_TRACE_ROOT` is set.

Codex's default models call their tools from JavaScript. A session file has the script and some of its effects, but only
the trace has every call that the script made: https://github.com/openai/codex/tree/main/codex-rs/rollout-trace
"""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from lanes.trajectory.json_values import Json, Object, as_object, as_text, dig, first_present, parse_json
from lanes.trajectory.transcripts.json_lines import read_lines

TRACE_VARIABLE = "CODEX_ROLLOUT_TRACE_ROOT"
EVENT_LOG = "trace.jsonl"

_RECORD_HEADER = struct.Struct("<HQ")  # The lengths of a payload's id and of its body.


class TracedCall(Struct, kw_only=True):
    """One call that Codex dispatched."""

    id: str
    thread: str
    time: float  # When the call started, in milliseconds since 1970.
    is_nested: bool  # A script made the call, so the session file has no request for it.
    name: str
    namespace: str
    input: Json  # None if the trace did not keep it.
    status: str = ""  # "completed", "failed" and so on, or empty if the call did not end.
    output: Json = None


class Trace(Struct):
    """The calls of one Codex process, including those of its sub-agents."""

    calls: list[TracedCall]
    is_complete: bool


def read_trace(files: Mapping[str, Path]) -> Trace:
    """Read one trace bundle. `files` maps each name in the bundle's folder, such as "trace.jsonl", to its file."""
    if EVENT_LOG not in files:
        return Trace([], is_complete=False)
    payloads = _Payloads(files)
    calls: list[TracedCall] = []
    calls_by_id: dict[tuple[str, str], TracedCall] = {}
    has_end = False
    has_all_events = True
    with files[EVENT_LOG].open("rb") as file:
        for number, event in enumerate(read_lines(file), start=1):
            has_all_events &= dig(event, "seq") == number
            details = as_object(dig(event, "payload"))
            key = as_text(dig(event, "thread_id")), as_text(details.get("tool_call_id"))
            match details.get("type"):
                case "tool_call_started":
                    calls.append(_started_call(as_object(event), payloads))
                    calls_by_id[key] = calls[-1]
                case "tool_call_ended" if call := calls_by_id.get(key):
                    call.status = as_text(details.get("status"))
                    if call.is_nested:
                        call.output = first_present(payloads.read(details.get("result_payload")), "value", "error")
                case "rollout_ended":
                    has_end = True
    return Trace(calls, has_end and has_all_events)


def _started_call(event: Object, payloads: "_Payloads") -> TracedCall:
    details = event["payload"]
    invocation = payloads.read(details.get("invocation_payload"))
    label_namespace, _, label_name = as_text(dig(details, "summary", "label")).rpartition(".")
    time = event.get("wall_time_unix_ms")
    return TracedCall(
        id=as_text(details.get("tool_call_id")),
        thread=as_text(event.get("thread_id")),
        time=time if isinstance(time, int) else 0,
        is_nested=dig(details, "requester", "type") != "model",
        name=as_text(invocation.get("tool_name")) or label_name,
        namespace=as_text(invocation.get("tool_namespace")) or label_namespace,
        input=first_present(as_object(invocation.get("payload")), "arguments", "input"),
    )


class _Payloads:
    """The large values to which a trace's events refer. They are in compressed shards, or each in a file of its own."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self._files = files
        self._shard_name = ""
        self._shard: dict[str, bytes] = {}

    def read(self, reference: Json) -> Object:
        """Return the object to which an event refers, or an empty one if the trace does not hold it in one piece."""
        try:
            if path := as_text(dig(reference, "path")):
                return as_object(parse_json(self._files[path].read_bytes()))
            shard_name = f"payloads/{reference['shard']:06}.zst"
            if shard_name != self._shard_name:
                self._shard = dict(_read_shard(self._files[shard_name]))
                self._shard_name = shard_name
            return as_object(parse_json(self._shard[reference["raw_payload_id"]]))
        except (LookupError, TypeError, ValueError):
            return {}


def _read_shard(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the id and the body of each payload. The shard of a process that was killed is read as far as it goes."""
    from lanes.zstandard import zstd

    try:
        data = zstd.ZstdDecompressor().decompress(path.read_bytes())
    except zstd.ZstdError:
        return
    position = 0
    while position + _RECORD_HEADER.size <= len(data):
        id_length, body_length = _RECORD_HEADER.unpack_from(data, position)
        id_start = position + _RECORD_HEADER.size
        body_start = id_start + id_length
        position = body_start + body_length
        yield data[id_start:body_start].decode(errors="replace"), data[body_start:position]
