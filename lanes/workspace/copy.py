"""`workspace: copy`: the tracked and untracked files as they are now, less what git ignores."""

import tempfile
from pathlib import Path

from lanes.workspace.files import copy_names
from lanes.workspace.git import git, records, repository_top
from lanes.workspace.history import rebuild_history

# Left out even where nothing ignores them. Compiled files name the checkout, and could outlive a patch.
_EXCLUDED = ("--exclude=.lanes/", "--exclude=__pycache__/")
_LIST = ("ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard", *_EXCLUDED)
_UNTRACKED = "? "  # how `-t` starts such a record
_ENVIRONMENT_MARKS = ("/pyvenv.cfg", "/conda-meta/history")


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
            names = _names(_listed(source, versioned), source, self.top / self.project)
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
    return records(listing)


def _names(listed: list[str], folder: Path, project: Path) -> list[str]:
    """Less untracked virtual environments. Their scripts name the original, so a copy's pip would install into it."""
    marks = (record for record in listed if record.endswith(_ENVIRONMENT_MARKS) and record.startswith(_UNTRACKED))
    found = (record.removesuffix(mark) for record in marks for mark in _ENVIRONMENT_MARKS if record.endswith(mark))
    environments = tuple(f"{record}/" for record in found if not project.is_relative_to(folder / record[2:]))
    # A file with a merge conflict is listed once for each side.
    return list(dict.fromkeys(record[2:].removesuffix("/") for record in listed if not record.startswith(environments)))
