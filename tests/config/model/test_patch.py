import pytest

from lanes.config.model.patch import Patch, check_caches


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


@pytest.mark.parametrize(
    ("caches", "workspace", "message"),
    [
        *(([path], None, "must be a folder below") for path in ("", ".", "~", "~/", "~user/x", "../x", "~/a/../..")),
        ([".git/lfs"], None, "must be a folder below"),
        *(([path], None, "is not expanded") for path in ("$HOME/.cache", "**/node_modules")),
        (["/var/cache"], None, "needs a container"),
        (["build"], "checkout", "needs a copy"),
        (["build/x", "./build"], None, "'build' already holds 'build/x'"),
    ],
)
def test_a_cache_that_no_cell_could_have_to_itself_is_refused(caches, workspace, message):
    with pytest.raises(ValueError, match=message):
        check_caches(caches, workspace, container=False)
