import io
import json
import tokenize
from pathlib import Path

import pytest

from lanes.injected.source_lines import code_lines
from lanes.injected.source_outline import IMPORT_TIME_CODE, Outline
from tests.injected.every_python import every_python, run_script
from tests.support import REPOSITORY

SOURCE = '''\
LIMIT = 3

@register(lambda: 7)
def add(a, b=2):
    """Add them."""
    return a + b  # plain

def short(): return 5

class Cart:
    size = 1

    def total(self):
        self.sum = 0
        text = """
        # not a comment

        """
        return [item for item in self.items]

    def clear(self):
        self.sum = None
'''
ADD, TOTAL = (3, "add"), (13, "total")


def difference(old_text, new_text, ran=(), positioned=()):
    assert SOURCE.count(old_text) == 1
    old, new = Outline.of(SOURCE.encode()), Outline.of(SOURCE.replace(old_text, new_text).encode())
    return old.difference(new, old.functions_of(ran), old.functions_of(positioned))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("LIMIT = 3", "LIMIT = 4"),
        ("lambda: 7", "lambda: 8"),
        ("b=2", "b=3"),
        ("b=2", "b: int=2"),
        ("Add them", "Add both"),
        ("return 5", "return 6"),
        ("size = 1", "size = 2"),
        ("return a + b", "yield a + b"),
        ("self.sum = None", "super().clear()"),
        ("self.sum = None", "self.count = None"),
        ("self.sum = None", "'Clear it.'"),
        ("self.sum = None", "self.sum = None\n    other = 1"),
    ],
)
def test_an_edit_that_shows_without_a_call_affects_every_importer(old, new):
    assert difference(old, new) == IMPORT_TIME_CODE


@pytest.mark.parametrize(
    ("old", "new"), [("sum = 0", "sum = 1\n        pass"), ("not a", "no"), ("comment\n\n", "comment\n")]
)
def test_an_edit_to_a_body_affects_only_those_that_ran_it(old, new):
    assert difference(old, new, [TOTAL]) == "function Cart.total"
    assert difference(old, new, [(19, "<listcomp>")]) == "function Cart.total"
    assert difference(old, new, [(1, "<module>"), (10, "Cart"), ADD]) is None


def test_a_lambda_in_a_decorator_is_not_the_function():
    assert difference("a + b", "a - b", [(3, "<lambda>")]) is None
    assert difference("a + b", "a - b", [ADD]) == "function add"


def test_comments_and_blank_lines_matter_only_where_line_numbers_were_seen():
    edit = ("# plain", "# it's plain\n\n    # and short")
    assert difference(*edit, [ADD, TOTAL], [ADD, (1, "<module>")]) is None
    assert difference(*edit, [TOTAL], [TOTAL]) == "the line numbers of function Cart.total"
    assert difference(*edit, [], [(11, "Cart")]) == f"the line numbers of {IMPORT_TIME_CODE}"
    assert difference(*edit, [], [(0, "<module>")]) == f"the line numbers of {IMPORT_TIME_CODE}"


def test_old_lines_map_to_new_ones():
    edited = "# A shop.\n" + SOURCE.replace("return a + b", "c = a\n    return c + b").replace("= 0\n", "= 0\n\n")
    new_line = Outline.of(SOURCE.encode()).line_map(Outline.of(edited.encode()))
    for number, line in enumerate(SOURCE.splitlines(), 1):
        if line and "a + b" not in line:
            assert edited.splitlines()[new_line(number) - 1] == line


def test_line_ends_and_a_byte_order_mark_do_not_matter_but_the_encoding_does():
    assert Outline.of(b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode()) == Outline.of(SOURCE.encode())
    assert Outline.of(b"# coding: latin-1\nx = '\xc3\xa9'") != Outline.of(b"# coding: utf-8\nx = '\xc3\xa9'")


@pytest.mark.parametrize("body", [b"(", b"break", b"return x is 1", b"return '\\d'", b"'\0'", b"'\xff'", b"1\r"])
def test_a_file_that_does_not_compile_cleanly_has_no_outline(body):
    assert Outline.of(b"def f(x):\n    " + body) is None


def test_an_outline_holds_no_source_text():
    assert "items" not in json.dumps(Outline.of(SOURCE.encode()).to_json())


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ('x = f"{d["#"]}1"', 'x = f"{d["#"]}2"'),
        ("""x = f"{'}' + d["#"]}1\"""", """x = f"{'}' + d["#"]}2\""""),
        ('x = f"{\nd}#1"', 'x = f"{\nd}#2"'),
        ("x = 1 \\\n\n-2", "x = 1 \\\n-2"),
        ("x = '''a \n'''", "x = '''a\n'''"),
    ],
)
def test_what_only_looks_like_a_comment_or_a_blank_is_code(one, other):
    assert list(filter(None, code_lines(one))) != list(filter(None, code_lines(other)))


def test_exactly_the_comments_are_removed_from_real_files():
    for path in sorted((REPOSITORY / "lanes" / "injected").glob("*.py")):
        text = path.read_text()
        expected = text.split("\n")
        found = code_lines(text)
        if found[-1]:  # The file has an unclear f-string, so nothing is removed.
            continue
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT:
                expected[token.start[0] - 1] = token.line[: token.start[1]].rstrip()
        assert [line.replace("\0", "") for line in found] == expected, path


@every_python
def test_outlines_are_the_same_on_every_python(minor, tmp_path):
    paths = sorted((REPOSITORY / "lanes" / "injected").glob("*_s*.py"))
    script = (
        "import json, sys, pathlib; from lanes_injected.source_outline import Outline\n"
        "print(json.dumps([Outline.of(pathlib.Path(path).read_bytes()).to_json() for path in sys.argv[1:]]))"
    )
    assert run_script(minor, tmp_path, script, *paths) == [Outline.of(path.read_bytes()).to_json() for path in paths]


@every_python
def test_an_edit_that_is_said_to_affect_nothing_changes_nothing(minor, tmp_path):
    script = Path(__file__).with_name("outline_mutations.py").read_text()
    result = run_script(minor, tmp_path, script, minor, 60)
    assert result["wrong"] == []
    assert min(result["counts"]["affected"], result["counts"]["unaffected"]) > 40
