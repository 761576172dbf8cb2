"""The JSON Schema of `lanes.yaml`, for editors, derived from the model."""

from types import NoneType
from typing import Any, Literal, get_args, get_origin

from lanes.config.convert import is_section, keys_of, members_of
from lanes.config.model.field_types import PLUGIN_KINDS, Only, Positive, Section, Step, Steps
from lanes.config.model.job import Job
from lanes.config.model.project import LaneSettings, Matrix, ProjectSettings
from lanes.plugins import BUILTINS

Schema = dict[str, Any]

# An editor reads an unquoted 3.10 or true as a number or a boolean, where Lanes keeps the text.
_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_PLACEHOLDER: Schema = {"type": "string", "pattern": r"\$\{\{"}
_SIMPLE: dict[object, Schema] = {
    Any: {},
    NoneType: {"type": "null"},
    bool: {"anyOf": [{"type": "boolean"}, {"enum": ["yes", "no", "on", "off"]}, _PLACEHOLDER]},
    int: {"anyOf": [{"type": "integer", "minimum": 0}, _PLACEHOLDER]},
    Positive: {"anyOf": [{"type": "integer", "minimum": 1}, _PLACEHOLDER]},
}


def schema() -> Schema:
    definitions: dict[str, Schema] = {}
    job, matrix = _properties(Job, definitions), _properties(Matrix, definitions)
    override = _object(job | {"only": _of(Only, definitions)}, required=["only"])
    job["overrides"] = {"description": "Job keys for some cells of the matrix.", **_one_or_many(override)}
    job["matrix"] = {
        "description": "A job for each combination of these values.",
        "type": "object",
        "additionalProperties": matrix.pop("axes")["additionalProperties"],
        "properties": matrix,
    }
    definitions["Job"] = _object(job)
    defaults = {"description": "Job keys, for every job below.", "allOf": [_reference("Job")]}
    lane = _properties(LaneSettings, definitions) | {"defaults": defaults, "jobs": _by_name(_reference("Job"))}
    top = _properties(ProjectSettings, definitions) | {"defaults": defaults, "lanes": _by_name(_object(lane))}
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "lanes.yaml"}
    return header | _object(top) | {"definitions": definitions}


def _of(hint: Any, definitions: dict[str, Schema]) -> Schema:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Steps:
        return _one_or_many(_of(Step, definitions))
    if members := members_of(hint):
        return {"anyOf": [_of(member, definitions) for member in members]}
    if hint in PLUGIN_KINDS:
        # The list lets an editor complete the built-in names. Any other name may belong to a plugin.
        return {"anyOf": [{"enum": list(BUILTINS[PLUGIN_KINDS[hint]])}, {"type": "string"}]}
    if origin is Literal:
        return {"anyOf": [{"enum": list(arguments)}, _PLACEHOLDER]}
    if origin is dict:
        return _by_name(_of(arguments[1], definitions))
    if origin is list:
        return {"type": "array", "items": _of(arguments[0], definitions)}
    if origin is tuple:
        return _one_or_many(_of(arguments[0], definitions))
    if is_section(hint):
        properties = _properties(hint, definitions)
        full = _object(properties, required=[name for name, key in keys_of(hint).items() if key.required])
        definitions[hint.__name__] = {"anyOf": [full, properties[hint.shorthand]]} if hint.shorthand else full
        return _reference(hint.__name__)
    return _SIMPLE.get(hint, _TEXT)


def _properties(section: type[Section], definitions: dict[str, Schema]) -> Schema:
    return {
        name: ({"description": key.description} if key.description else {}) | _of(key.hint, definitions)
        for name, key in keys_of(section).items()
    }


def _object(properties: Schema, required: list[str] | None = None) -> Schema:
    closed = {"type": "object", "additionalProperties": False, "properties": properties}
    return closed | {"required": required} if required else closed


def _by_name(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def _one_or_many(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}
