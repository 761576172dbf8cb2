"""Nodes to typed values, led by the model's annotations (see `model.values`)."""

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
_SHAPE_NAMES = {str: "text", list: "a list", dict: "a mapping"}


class Key(NamedTuple):
    attribute: str
    hint: Any
    description: str
    required: bool


@cache
def keys_of(section: type[Section]) -> dict[str, Key]:
    hints = get_type_hints(section, include_extras=True)
    return {
        name: Key(attribute, *_documented(hints[attribute]), required)
        for name, attribute, required in zip(
            section.__struct_encode_fields__, section.__struct_fields__, _required(section), strict=True
        )
    }


def _required(section: type[Section]) -> list[bool]:
    defaults = section.__struct_defaults__
    return [True] * (len(section.__struct_fields__) - len(defaults)) + [value is NODEFAULT for value in defaults]


def _documented(hint: Any) -> tuple[Any, str]:
    return get_args(hint)[:2] if get_origin(hint) is Annotated else (hint, "")


def is_section(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, Section)


def members_of(hint: Any) -> tuple[Any, ...]:
    """The choices of a union; nothing for any other type."""
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else ()


def convert(node: Node, section: type[T], what: str, cell: Cell = None) -> T:
    """`what` is how messages call the value. With a `cell`, placeholders are filled; without, they are plain text."""
    value: T = read(node, section, what, cell)
    return value


def mapping(node: Node, what: str) -> dict[str, Node]:
    if node.is_null:
        return {}
    if not isinstance(node.value, dict):
        raise _wrong_shape(node, what, {dict})
    return node.value


def check_keys(members: Mapping[str, Node], known: Mapping[str, object] | set[str], what: str) -> None:
    for name, member in members.items():
        if name not in known:
            raise ConfigError(member, f"unknown key {name!r} in {what}. {suggest(name, known)}")


def read(node: Node, hint: Any, what: str, cell: Cell = None) -> Any:
    if hint is Any:
        return _free_form(node)
    if hint is str and isinstance(node.value, str):
        return _scalar(node, hint, what, cell) if cell is not None or "\0" in node.value else node.value
    if hint is Steps:
        return read(_as_steps(node), tuple[Step, ...], what, cell)
    origin, arguments, shapes, _ = _TAKEN_APART.get(id(hint)) or _take_apart(hint)
    if origin is Section:
        return _section(node, hint, what, cell)
    if origin is Union or origin is UnionType:
        return _union(node, arguments, what, cell)
    if origin is dict:
        key, value, a_key = *arguments, f"a key of {what}"
        return {
            read(member.holding(name), key, a_key): read(member, value, repr(name), cell)
            for name, member in mapping(node, what).items()
        }
    if origin is tuple and node.is_null:
        return ()
    if type(node.value) not in shapes:
        raise _wrong_shape(node, what, shapes)
    if origin in (tuple, list):
        items = node.value if isinstance(node.value, list) else [node]
        an_item = f"an item of {what}"
        return origin([read(item, arguments[0], an_item, cell) for item in items])
    if origin is Literal and node.value in arguments:
        return node.value
    return _scalar(node, hint, what, cell)


_Parts = tuple[Any, tuple[Any, ...], frozenset[type], Any]  # the last is the hint, kept so that its id stays its own
_TAKEN_APART: dict[int, _Parts] = {}


def _take_apart(hint: Any) -> _Parts:
    """Remembered by identity: `typing` is slow to hash a hint, and takes `A | B` for `B | A`."""
    origin = Section if is_section(hint) else get_origin(hint)
    return _TAKEN_APART.setdefault(id(hint), (origin, get_args(hint), _shapes(hint), hint))


@cache
def _shapes(hint: Any) -> frozenset[type]:
    origin = get_origin(hint)
    if hint is NoneType:
        return frozenset()
    if hint is Any or hint is Steps:
        return frozenset(_SHAPE_NAMES)
    if members := members_of(hint):
        return frozenset().union(*map(_shapes, members))
    if origin is tuple:
        return _shapes(get_args(hint)[0]) | {list}
    if is_section(hint):
        return _shapes(keys_of(hint)[hint.shorthand].hint) | {dict} if hint.shorthand else frozenset({dict})
    return frozenset({origin if origin in (list, dict) else str})


def _wrong_shape(node: Node, what: str, shapes: frozenset[type] | set[type]) -> ConfigError:
    wanted = " or ".join(name for shape, name in _SHAPE_NAMES.items() if shape in shapes)
    found = repr(node.value[:60]) if isinstance(node.value, str) else _SHAPE_NAMES[type(node.value)]
    hint = " Text that holds ': ' needs quotes." if isinstance(node.value, dict) and str in shapes else ""
    return ConfigError(node, f"{what} must be {wanted}, not {found}.{hint}")


def _union(node: Node, members: tuple[Any, ...], what: str, cell: Cell) -> Any:
    if node.is_null and NoneType in members:
        return None
    fitting = [member for member in members if type(node.value) in _shapes(member)]
    if not fitting:
        raise _wrong_shape(node, what, frozenset().union(*map(_shapes, members)))
    for member in fitting[:-1]:
        try:
            return read(node, member, what, cell)
        except ConfigError:
            continue
    return read(node, fitting[-1], what, cell)


def _section(node: Node, section: type[Section], what: str, cell: Cell) -> Section:
    keys = keys_of(section)
    short = section.shorthand and not isinstance(node.value, dict) and not node.is_null
    members = {section.shorthand: node} if short else mapping(node, what)
    check_keys(members, keys, what)
    values = {keys[name].attribute: read(member, keys[name].hint, repr(name), cell) for name, member in members.items()}
    try:
        return section(**values)
    except ValueError as error:
        raise ConfigError(node, f"{what}: {error}") from None
    except TypeError:
        if missing := [repr(name) for name, key in keys.items() if key.required and name not in members]:
            raise ConfigError(node, f"{what} lacks {' and '.join(missing)}.") from None
        raise


def _scalar(node: Node, hint: Any, what: str, cell: Cell) -> Any:
    text = node.value
    assert isinstance(text, str)
    try:
        if "\0" in text:
            raise ValueError("it holds a NUL character.")
        if cell is not None and "${{" in text:
            if hint is Script:
                refuse_in_script(text)
            filled = fill(text, cell)
            text = text if hint is Template else filled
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
    """Return the plugin's name after checking that it can be imported. A built-in name may be in any case."""
    if name.lower() in BUILTINS[kind]:
        return name.lower()
    try:
        require_plugin(kind, name)
    except UsageError as error:
        raise ConfigError(node, f"{what}: {error}") from None
    return name


def _as_steps(node: Node) -> Node:
    """A flat list of words is one argv. A list that starts with a whole command line is a list of scripts."""
    items = node.value
    flat = isinstance(items, list) and items and all(isinstance(item.value, str) for item in items)
    if isinstance(items, list) and flat and len(str(items[0].value).split()) < 2:
        return node.holding([node])
    return node


def _free_form(node: Node) -> Any:
    """Unquoted text becomes null, a boolean or a number as in YAML 1.2, so `no` and `12:00` stay text."""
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
    if re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?", node.value):
        return float(node.value)
    return node.value
