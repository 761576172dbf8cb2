"""Converts config nodes to the typed values that the model's annotations ask for.

`model.field_types` explains the annotations. The functions here share these parameters:

- `hint` is the annotation to convert to.
- `what` is the name of the value in error messages, such as "'timeout'" or "job 'main/unit'".
- `cell` has the matrix values that replace `${{ matrix.NAME }}`. With None, a placeholder is ordinary text.

The *shape* of a node is the type of its value: `str`, `list` or `dict`.
"""

import re
from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

from msgspec import NODEFAULT

from lanes.config.model.field_types import PLUGIN_KINDS, Script, Section, Step, Steps, Template
from lanes.config.nodes import ConfigError, Node
from lanes.config.placeholders import fill, refuse_in_script
from lanes.config.scalars import READERS
from lanes.errors import UsageError, suggest
from lanes.plugins import BUILTINS, PluginKind, require_plugin

T = TypeVar("T")
Cell = Mapping[str, str] | None

_WHOLE_NUMBER = re.compile(r"[-+]?[0-9]{1,100}")
_DECIMAL_NUMBER = r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?"
_SHAPE_NAMES = {str: "text", list: "a list", dict: "a mapping"}


class Key(NamedTuple):
    """One key of a section, as the model declares it."""

    attribute: str  # The field's name in Python, which differs from the key where that is a keyword such as `if`.
    hint: Any
    description: str
    required: bool


@cache
def keys_of(section: type[Section]) -> dict[str, Key]:
    """Return the keys that a section accepts, by their names in the config."""
    hints = get_type_hints(section, include_extras=True)
    attributes = section.__struct_fields__
    # The defaults belong to the last fields. `msgspec.structs.fields` would align them, but would evaluate every
    # annotation a second time.
    defaults = dict(zip(reversed(attributes), reversed(section.__struct_defaults__), strict=False))
    keys = {}
    for name, attribute in zip(section.__struct_encode_fields__, attributes, strict=True):
        hint = hints[attribute]
        description = ""
        if get_origin(hint) is Annotated:
            hint, description = get_args(hint)[:2]
        keys[name] = Key(attribute, hint, description, required=defaults.get(attribute, NODEFAULT) is NODEFAULT)
    return keys


def is_section(hint: Any) -> bool:
    """Return whether the annotation is a `Section` class."""
    return isinstance(hint, type) and issubclass(hint, Section)


def members_of(hint: Any) -> tuple[Any, ...]:
    """Return the members of a union, or an empty tuple for any other annotation."""
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else ()


def convert(node: Node, section: type[T], what: str, cell: Cell = None) -> T:
    """Return the node's value as the type `section`. This is `read`, with a return type that a type checker knows."""
    value: T = read(node, section, what, cell)
    return value


def mapping(node: Node, what: str) -> dict[str, Node]:
    """Return a mapping node's values by key, or {} for null. Raise `ConfigError` for any other node."""
    if node.is_null:
        return {}
    if not isinstance(node.value, dict):
        raise _wrong_shape(node, what, {dict})
    return node.value


def check_keys(members: Mapping[str, Node], known: Mapping[str, object] | set[str], what: str) -> None:
    """Raise `ConfigError` for the first member whose name is not among the `known` ones."""
    for name, member in members.items():
        if name not in known:
            raise ConfigError(member, f"unknown key {name!r} in {what}. {suggest(name, known)}")


def read(node: Node, hint: Any, what: str, cell: Cell = None) -> Any:
    """Return the node's value as the type `hint`. Raise `ConfigError` if it does not fit."""
    if hint is Any:
        return _free_form(node)
    if hint is str and isinstance(node.value, str):
        if cell is None and "\0" not in node.value:  # Most values are such text, which needs no further work.
            return node.value
        return _scalar(node, hint, what, cell)
    if hint is Steps:
        return read(_as_steps(node), tuple[Step, ...], what, cell)
    origin, arguments, shapes, _ = _HINT_PARTS.get(id(hint)) or _analyse(hint)
    if origin is Section:
        return _section(node, hint, what, cell)
    if origin is Union or origin is UnionType:
        return _union(node, arguments, what, cell)
    if origin is dict:
        return _dictionary(node, arguments, what, cell)
    if origin is tuple and node.is_null:
        return ()
    if type(node.value) not in shapes:
        raise _wrong_shape(node, what, shapes)
    if origin in (tuple, list):
        an_item = f"an item of {what}"
        return origin([read(item, arguments[0], an_item, cell) for item in node.as_list()])
    if origin is Literal and node.value in arguments:
        return node.value
    return _scalar(node, hint, what, cell)


class _HintParts(NamedTuple):
    """What `read` needs to know about an annotation."""

    origin: Any  # This is `Section` for a section, and otherwise the result of `typing.get_origin`.
    arguments: tuple[Any, ...]
    shapes: frozenset[type]
    hint: Any  # This reference keeps the annotation alive, so that no other object can get its id.


# The key is the annotation's id. `functools.cache` does not suit, because annotations are slow to hash, and because
# `A | B` equals `B | A` although the order decides which member is tried first.
_HINT_PARTS: dict[int, _HintParts] = {}


def _analyse(hint: Any) -> _HintParts:
    """Return the parts of an annotation, and remember them in `_HINT_PARTS`."""
    origin = Section if is_section(hint) else get_origin(hint)
    parts = _HintParts(origin, get_args(hint), _shapes(hint), hint)
    _HINT_PARTS[id(hint)] = parts
    return parts


@cache
def _shapes(hint: Any) -> frozenset[type]:
    """Return which of `str`, `list` and `dict` a node's value may be, if it is to be read as this annotation."""
    origin = get_origin(hint)
    if hint is NoneType:
        return frozenset()
    if hint is Any or hint is Steps:
        return frozenset(_SHAPE_NAMES)
    if members := members_of(hint):
        return _shapes_of_any(members)
    if origin is tuple:
        return _shapes(get_args(hint)[0]) | {list}
    if is_section(hint):
        if hint.shorthand:
            return _shapes(keys_of(hint)[hint.shorthand].hint) | {dict}
        return frozenset({dict})
    if origin in (list, dict):
        return frozenset({origin})
    return frozenset({str})


def _shapes_of_any(hints: tuple[Any, ...]) -> frozenset[type]:
    """Return which of `str`, `list` and `dict` at least one of the annotations accepts as a node's value."""
    shapes: frozenset[type] = frozenset()
    for hint in hints:
        shapes |= _shapes(hint)
    return shapes


def _wrong_shape(node: Node, what: str, shapes: frozenset[type] | set[type]) -> ConfigError:
    """Return the error for a node of the wrong kind, as in "'env' must be a mapping, not a list"."""
    wanted = " or ".join(name for shape, name in _SHAPE_NAMES.items() if shape in shapes)
    actual = repr(node.value[:60]) if isinstance(node.value, str) else _SHAPE_NAMES[type(node.value)]
    message = f"{what} must be {wanted}, not {actual}."
    if isinstance(node.value, dict) and str in shapes:
        message += " Text that holds ': ' needs quotes."
    return ConfigError(node, message)


def _dictionary(node: Node, hints: tuple[Any, ...], what: str, cell: Cell) -> dict[Any, Any]:
    """Convert a mapping whose keys the user chooses, such as `env`. Placeholders are filled in its values only."""
    key_hint, value_hint = hints
    a_key = f"a key of {what}"
    values = {}
    for name, member in mapping(node, what).items():
        key = read(member.holding(name), key_hint, a_key)
        values[key] = read(member, value_hint, repr(name), cell)
    return values


def _union(node: Node, members: tuple[Any, ...], what: str, cell: Cell) -> Any:
    """Return the value as the first member of the union that accepts it. If none does, raise the last one's error."""
    if node.is_null and NoneType in members:
        return None
    fitting = [member for member in members if type(node.value) in _shapes(member)]
    if not fitting:
        raise _wrong_shape(node, what, _shapes_of_any(members))
    for member in fitting[:-1]:
        try:
            return read(node, member, what, cell)
        except ConfigError:
            continue
    return read(node, fitting[-1], what, cell)


def _section(node: Node, section: type[Section], what: str, cell: Cell) -> Section:
    """Convert a node to the `Section` class `section`.

    If the class has a shorthand, a node that is no mapping is read as that one key: `container: python` means
    `container: {image: python}`.
    """
    keys = keys_of(section)
    if section.shorthand and not isinstance(node.value, dict) and not node.is_null:
        members = {section.shorthand: node}
    else:
        members = mapping(node, what)
    check_keys(members, keys, what)
    values = {}
    for name, member in members.items():
        key = keys[name]
        values[key.attribute] = read(member, key.hint, repr(name), cell)
    try:
        return section(**values)
    except ValueError as error:
        raise ConfigError(node, f"{what}: {error}") from None
    except TypeError:
        if missing := [repr(name) for name, key in keys.items() if key.required and name not in members]:
            raise ConfigError(node, f"{what} lacks {' and '.join(missing)}.") from None
        raise


def _scalar(node: Node, hint: Any, what: str, cell: Cell) -> Any:
    """Fill in the placeholders of a text node, and parse the text as the type `hint`."""
    text = node.value
    assert isinstance(text, str)
    try:
        if "\0" in text:
            raise ValueError("it holds a NUL character.")
        if cell is not None and "${{" in text:
            if hint is Script:
                refuse_in_script(text)
            filled = fill(text, cell)  # This also checks the placeholders of a `Template`, which keeps them.
            if hint is not Template:
                text = filled
    except ValueError as error:
        raise ConfigError(node, f"{what}: {error}") from None
    if hint is str:
        return text
    if hint in PLUGIN_KINDS:
        return read_plugin_name(node, PLUGIN_KINDS[hint], text, what)
    if get_origin(hint) is Literal:
        choices = {choice.lower(): choice for choice in get_args(hint)}
        if text.lower() not in choices:
            raise ConfigError(node, f"{what} cannot be {text!r}. {suggest(text, choices.values())}")
        return choices[text.lower()]
    try:
        return READERS.get(hint, str)(text)
    except ValueError as error:
        raise ConfigError(node, f"{what} must be {error}, not {text[:60]!r}.") from None


def read_plugin_name(node: Node, kind: PluginKind, name: str, what: str) -> str:
    """Return the plugin's name after checking that it can be imported. For built-in names, letter case is ignored."""
    if name.lower() in BUILTINS[kind]:
        return name.lower()
    try:
        require_plugin(kind, name)
    except UsageError as error:
        raise ConfigError(node, f"{what}: {error}") from None
    return name


def _as_steps(node: Node) -> Node:
    """Wrap the list under a key such as `setup` in another list, if it is the arguments of a single command.

    `[make, clean]` is one command. `[make clean, make all]` is two scripts, because its first item has several words.
    """
    items = node.value
    if not isinstance(items, list) or not items:
        return node
    if not all(isinstance(item.value, str) for item in items):
        return node
    if len(str(items[0].value).split()) > 1:
        return node
    return node.holding([node])


def _free_form(node: Node) -> Any:
    """Return the node as plain Python data, for a key that accepts any YAML.

    Unquoted text becomes null, a boolean or a number by the rules of YAML 1.2, so `no` and `12:00` stay text.
    """
    if isinstance(node.value, list):
        return [_free_form(item) for item in node.value]
    if isinstance(node.value, dict):
        return {name: _free_form(member) for name, member in node.value.items()}
    if not node.plain:
        return node.value
    if node.is_null:
        return None
    if node.value in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return node.value.lower() == "true"
    if node.value[0] not in "+-.0123456789":
        return node.value
    if _WHOLE_NUMBER.fullmatch(node.value):
        return int(node.value)
    if re.fullmatch(_DECIMAL_NUMBER, node.value):
        return float(node.value)
    return node.value
