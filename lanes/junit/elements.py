"""Parsed elements back to XML, with secrets masked."""

from collections.abc import Callable, Mapping
from xml.etree.ElementTree import Element

from lanes.junit.markup import attributes, escape, uncoloured
from lanes.junit.stream import NAMESPACE_MARK

Mask = Callable[[str], str]


def _masked(text: str, mask: Mask) -> str:
    # Colour codes may split a secret, which would be whole again wherever they are taken out.
    plain = uncoloured(text)
    if len(plain) < len(text) and (masked := mask(plain)) != plain:
        return masked
    return mask(text)


def mask_attributes(element: Element, mask: Mask) -> None:
    element.attrib = {name: _masked(value, mask) for name, value in element.items()}


def mask_tree(tree: Element, mask: Mask) -> None:
    for element in tree.iter():
        mask_attributes(element, mask)
        element.text = element.text and _masked(element.text, mask)
        element.tail = element.tail and _masked(element.tail, mask)


def markup(element: Element) -> str:
    tag, values = element.tag, element.attrib
    if NAMESPACE_MARK in tag or NAMESPACE_MARK in "".join(values):
        values = with_prefixes(values)
        tag = _prefixed(tag, values)
    if not len(element) and not element.text:
        return f"<{tag}{attributes(values)}/>"
    inner = "".join([markup(child) + escape(child.tail or "") for child in element])
    return f"<{tag}{attributes(values)}>{escape(element.text or '')}{inner}</{tag}>"


def with_prefixes(values: Mapping[str, str]) -> dict[str, str]:
    declared: dict[str, str] = {}
    return {_prefixed(name, declared): value for name, value in values.items()} | declared


def _prefixed(name: str, declared: dict[str, str]) -> str:
    """Each element declares the namespaces that it uses, because it may leave the element that declared them."""
    if NAMESPACE_MARK not in name:
        return name
    uri, name, prefix, *_ = (*name.split(NAMESPACE_MARK), "default")
    declared[f"xmlns:{prefix}"] = uri
    return f"{prefix}:{name}"
