"""Parsed elements back to XML, with secrets masked."""

from collections.abc import Callable
from xml.etree.ElementTree import Element

from lanes.junit.markup import escape, start_tag, uncoloured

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
        # Few elements hold a secret, and one look is cheaper than one for each text.
        texts = "\0".join((*element.attrib.values(), element.text or "", element.tail or ""))
        if _masked(texts, mask) == texts:
            continue
        mask_attributes(element, mask)
        element.text = element.text and _masked(element.text, mask)
        element.tail = element.tail and _masked(element.tail, mask)


def markup(element: Element) -> str:
    start = start_tag(element.tag, element.attrib)
    if not len(element) and not element.text:
        return start + "/>"
    inner = "".join([markup(child) + escape(child.tail or "") for child in element])
    name = start[1:].partition(" ")[0]  # with its namespace prefix
    return f"{start}>{escape(element.text or '')}{inner}</{name}>"
