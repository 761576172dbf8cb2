"""Masks secrets in test cases and test ids, before they are written to `junit.xml` or `suite.json`."""

from operator import attrgetter

from msgspec.structs import replace

from lanes.junit.markup import legal_xml_text, uncoloured
from lanes.results import Case
from lanes.secrets.masker import Masker

_TEXT_FIELDS = ("classname", "name", "message", "details", "output", "file", "id")
_get_text_fields = attrgetter(*_TEXT_FIELDS)


class ResultMasker:
    """Masks secrets in test cases and in lists of test ids, with one search for many texts."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker

    def mask_case(self, case: Case) -> Case:
        """Return the case with every secret in its texts masked."""
        if not self._masker:
            return case
        texts = list(_get_text_fields(case))
        masked = self.mask_all(texts)
        if masked is texts:
            return case
        return replace(case, **dict(zip(_TEXT_FIELDS, masked, strict=True)))

    def mask(self, text: str) -> str:
        """Return the text with every secret masked, even one that colour codes interrupt."""
        text = self._masker.clean(text)
        if "\x1b" not in text:
            return text
        return self._masker.mask_text(uncoloured(legal_xml_text(text)))

    def mask_all(self, texts: list[str]) -> list[str]:
        """Return the masked texts. If none holds a secret, which a single search shows, return the same list."""
        joined = "\0".join(texts)
        if self.mask(joined) == joined:
            return texts
        return [self.mask(text) for text in texts]
