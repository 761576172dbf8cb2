"""Derives the JSON Schema of `lanes.yaml` from the model, so that editors can complete and check the file."""

from types import NoneType
from typing import Any, Literal, get_args, get_origin

from lanes.config.convert import is_section, keys_of, members_of
from lanes.config.model.field_types import PLUGIN_KINDS, Only, Positive, Section, Step, Steps, WorkerCount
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
    WorkerCount: {"type": "integer", "minimum": 1},
}


def schema() -> Schema:
    """Return the whole schema, which `lanes schema` prints."""
    definitions: dict[str, Schema] = {}
    definitions["Job"] = _job(definitions)
    defaults = {"description": "Default values for the keys of every job below.", "allOf": [_reference("Job")]}
    lane = _properties(LaneSettings, definitions) | {"defaults": defaults, "jobs": _by_name(_reference("Job"))}
    top = _properties(ProjectSettings, definitions) | {"defaults": defaults, "lanes": _by_name(_object(lane))}
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "lanes.yaml"}
    return header | _object(top) | {"definitions": definitions}


def _job(definitions: dict[str, Schema]) -> Schema:
    """Return the schema of a job: the fields of `Job`, plus the keys `matrix` and `overrides`."""
    job = _properties(Job, definitions)
    matrix = _properties(Matrix, definitions)
    override = _object(job | {"only": _schema_for(Only, definitions)}, required=["only"])
    job["overrides"] = {"description": "Job keys that apply to some cells of the matrix.", **_one_or_many(override)}
    versions = {"type": "array", "items": _TEXT, "minItems": 1}
    job["python"] = job["python"] | {"anyOf": [*job["python"]["anyOf"], versions]}
    axes = matrix.pop("axes")
    job["matrix"] = {
        "description": "Run the job once for each combination of these values.",
        "type": "object",
        "additionalProperties": axes["additionalProperties"],
        "properties": matrix,
    }
    return _object(job)


def _schema_for(hint: Any, definitions: dict[str, Schema]) -> Schema:
    """Return the schema for an annotation. The schema of a section is added to `definitions` and referred to."""
    origin = get_origin(hint)
    arguments = get_args(hint)
    if hint is Steps:
        return _one_or_many(_schema_for(Step, definitions))
    if members := members_of(hint):
        return {"anyOf": [_schema_for(member, definitions) for member in members]}
    if hint in PLUGIN_KINDS:
        # The list lets an editor complete the built-in names. Any other name may belong to a plugin.
        return {"anyOf": [{"enum": list(BUILTINS[PLUGIN_KINDS[hint]])}, {"type": "string"}]}
    if origin is Literal:
        return {"anyOf": [{"enum": list(arguments)}, _PLACEHOLDER]}
    if origin is dict:
        return _by_name(_schema_for(arguments[1], definitions))
    if origin is list:
        return {"type": "array", "items": _schema_for(arguments[0], definitions)}
    if origin is tuple:
        return _one_or_many(_schema_for(arguments[0], definitions))
    if is_section(hint):
        definitions[hint.__name__] = _section(hint, definitions)
        return _reference(hint.__name__)
    return _SIMPLE.get(hint, _TEXT)


def _section(section: type[Section], definitions: dict[str, Schema]) -> Schema:
    """Return the schema of a `Section` class: a mapping of its keys or, if it has a shorthand key, that key's value."""
    properties = _properties(section, definitions)
    required = [name for name, key in keys_of(section).items() if key.required]
    as_mapping = _object(properties, required)
    if section.shorthand:
        return {"anyOf": [as_mapping, properties[section.shorthand]]}
    return as_mapping


def _properties(section: type[Section], definitions: dict[str, Schema]) -> Schema:
    """Return the schema of each key of a section, with its description."""
    properties = {}
    for name, key in keys_of(section).items():
        description = {"description": key.description} if key.description else {}
        properties[name] = description | _schema_for(key.hint, definitions)
    return properties


def _object(properties: Schema, required: list[str] | None = None) -> Schema:
    """Return the schema of a mapping that accepts only these keys."""
    closed = {"type": "object", "additionalProperties": False, "properties": properties}
    return closed | {"required": required} if required else closed


def _by_name(value: Schema) -> Schema:
    """Return the schema of a mapping whose keys the user chooses."""
    return {"type": "object", "additionalProperties": value}


def _one_or_many(item: Schema) -> Schema:
    """Return the schema of one item or a list of items."""
    return {"anyOf": [item, {"type": "array", "items": item}]}


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}
