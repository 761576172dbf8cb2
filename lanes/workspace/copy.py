"""`workspace: copy`: the tracked and untracked files as they are now, less what git ignores."""

import tempfile
from pathlib import Path

from lanes.workspace.files import copy_names
from lanes.workspace.git import git, records, repository_top
from lanes.workspace.history import rebuild_history

# Left out even where nothing ignores them. Compiled files name the checkout, and could outlive a patch.
_LIST = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--exclude=.lanes/", "--exclude=__pycache__/")


class Original:
    """The project's folder, with the rest of its repository."""

    def __init__(self, root: Path) -> None:
        top = repository_top(root)
        self._versioned = top is not None
        self.top = (top or root).resolve()
        self.project = root.resolve().relative_to(self.top)

    def copy_to(self, target: Path, without: Path | None = None, history: bool = True) -> list[str]:
        """Returns the originals' paths. `without` is a folder to leave out, such as that of the run itself."""
        copied = []
        left_out = f"{without.resolve()}/" if without else None
        pending = [(self.top, target, self._versioned)]
        target.mkdir()
        while pending:
            source, copy, versioned = pending.pop()
            names = _listed(source, versioned)
            if left_out and left_out.startswith(f"{source}/"):
                prefix = left_out.removeprefix(f"{source}/")
                names = [name for name in names if not name.startswith(prefix)]
            folders = copy_names(source, copy, names, self.top)
            copied += [f"{source}/{name}" for name in names]
            # Git lists a submodule, or a repository that merely lies here, by its folder alone.
            pending += [(source / name, copy / name, True) for name in folders if (source / name / ".git").exists()]
            if versioned and history:
                rebuild_history(source, copy / ".git")
        (target / self.project).mkdir(parents=True, exist_ok=True)
        return copied


def _listed(folder: Path, versioned: bool) -> list[str]:
    if versioned:
        listing = git(folder, *_LIST)
    else:
        # An empty repository elsewhere lets git read the folder's .gitignore files.
        with tempfile.TemporaryDirectory() as empty:
            git(Path(empty), "init", "--quiet", "--bare", "--template=")
            listing = git(folder, f"--git-dir={empty}", "--work-tree=.", *_LIST)
    # A file with a merge conflict is listed once for each side.
    return list(dict.fromkeys(name.removesuffix("/") for name in records(listing)))
