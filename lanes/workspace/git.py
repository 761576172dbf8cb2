"""The names that `lanes.system.git` now holds."""

from lanes.system.git import PLAIN, GitError, git, records, repository_top

__all__ = ["PLAIN", "GitError", "git", "records", "repository_top"]
