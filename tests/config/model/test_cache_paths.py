import pytest

from lanes.config.model.cache_paths import check_caches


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
