import pytest

from lanes.config.model.patch import Patch


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"file": "f", "find": "a"}, "a patch is {file, find, to}"),
        ({"file": "f", "find": "a", "regex": "a", "to": "b"}, "a patch is"),
        ({"file": "f", "diff": "d"}, "a patch is"),
        ({"file": "f", "find": "", "to": "b"}, "its 'find' is empty"),
        ({"file": "f", "regex": "(a", "to": "b"}, "the regex for f is not valid: missing \\)"),
        ({"file": "f", "regex": "(a)", "to": r"\2"}, "has no such group"),
        ({"file": "f", "regex": "(a)", "to": r"\g<name>"}, "has no such group"),
    ],
)
def test_a_patch_that_cannot_work_is_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        Patch(**keys)
