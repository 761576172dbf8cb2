"""Embeds data in `report.html`."""

import msgspec


def json_element(kind: bytes, value: object) -> bytes:
    """Return a `<script>` element that embeds the value as JSON. assets/data.js finds it by its `kind`."""
    # Escaping "<" means that no text in the data can end the element or open an HTML comment.
    data = msgspec.json.encode(value).replace(b"<", rb"\u003c")
    return b'<script type="application/json" data-kind="%s">%s</script>\n' % (kind, data)
