"""Masks secrets in parsed XML elements, and turns the elements back into XML text."""

from collections.abc import Callable
from xml.etree.ElementTree import Element

from lanes.junit.markup import escape, start_tag, uncoloured

Mask = Callable[[str], str]


def _masked(text: str, mask: Mask) -> str:
    """Return the text with its secrets masked, also those that colour codes interrupt.

    A report that removes the colour codes would otherwise show such a secret whole.
    """
    plain = uncoloured(text)
    if len(plain) < len(text):
        masked_plain = mask(plain)
        if masked_plain != plain:
            return masked_plain
    return mask(text)


def mask_attributes(element: Element, mask: Mask) -> None:
    """Mask the secrets in an element's attribute values, in place."""
    element.attrib = {name: _masked(value, mask) for name, value in element.items()}


def mask_tree(tree: Element, mask: Mask) -> None:
    """Mask the secrets in an element and in all of its descendants, in place."""
    for element in tree.iter():
        # Few elements hold a secret, so search all of an element's texts at once before masking each one.
        texts = "\0".join((*element.attrib.values(), element.text or "", element.tail or ""))
        if _masked(texts, mask) == texts:
            continue
        mask_attributes(element, mask)
        element.text = element.text and _masked(element.text, mask)
        element.tail = element.tail and _masked(element.tail, mask)


def to_xml(element: Element) -> str:
    """Return an element and its descendants as XML text."""
    start = start_tag(element.tag, element.attrib)
    if not len(element) and not element.text:
        return start + "/>"
    inner = "".join([to_xml(child) + escape(child.tail or "") for child in element])
    name = start[1:].partition(" ")[0]  # This includes the namespace prefix.
    return f"{start}>{escape(element.text or '')}{inner}</{name}>"
