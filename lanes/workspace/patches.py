"""Applies a job's `patches` to its copy or sandbox, and records their effect as one diff."""

import codecs
import os
import re
import shutil
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

from lanes.config.model.field_types import applies
from lanes.config.model.patch import Patch
from lanes.config.placeholders import fill
from lanes.errors import JobError
from lanes.globs import matches
from lanes.system.filesystem import make_folders
from lanes.system.git import PLAIN, GitError, git, records
from lanes.text import list_briefly
from lanes.workspace.find_replace import edit

_HEADER = re.compile(r"^--- ([^\t\n]+).*\n\+\+\+ ([^\t\n]+).*\n@@ ", re.MULTILINE)
_PREFIX = re.compile(r'"?[abciow12]/')  # Git's path prefixes, including those of `diff.mnemonicPrefix`.


class Patcher:
    """Applies patches to the files below `top`, and saves the originals in `diff_folder` for `diff` and `undo`.

    `root` is the project's folder within `top`. The paths of `find` and `regex` patches start there.
    """

    def __init__(self, project: Path, top: Path, root: Path, diff_folder: Path) -> None:
        self._project = project  # The project's folder in the checkout, which diff files are read from.
        self._top = top.resolve()
        self._root = root.resolve()
        self._diff_folder = diff_folder
        self.touched: set[Path] = set()  # The patched files, relative to `top`.

    def apply(self, patches: Iterable[Patch], cell: Mapping[str, str]) -> None:
        """Apply the patches in order, except those whose `only` excludes this matrix cell.

        Raise `JobError` if one does not apply.
        """
        chosen = [patch for patch in patches if applies(patch.only, dict(cell))]
        for patch in chosen:
            if patch.file:
                self._matching_files(patch.file)  # This refuses a path outside the copy before any write.
        for patch in chosen:
            if patch.diff:
                self._apply_diff(patch.diff)
            else:
                self._replace(patch, cell)

    def diff(self) -> bytes:
        """Return all changes so far as one diff, which `git apply` accepts at the top of the repository."""
        if not self.touched:
            return b""
        for name in self.touched:
            _copy_if_present(self._top / name, self._diff_folder / "b" / name)
        for side in "ab":
            (self._diff_folder / side).mkdir(parents=True, exist_ok=True)
        options = ("--no-index", "--no-prefix", "--no-renames", "--no-ext-diff", "--binary")
        return os.fsencode(git(self._diff_folder, "diff", *options, "a", "b", env=PLAIN, ok=(0, 1)))

    def undo(self) -> None:
        """Restore every patched file to its original state."""
        for name in self.touched:
            (self._top / name).unlink(missing_ok=True)
            _copy_if_present(self._diff_folder / "a" / name, self._top / name)

    def _resolve_inside_copy(self, path: Path, shown: str) -> Path:
        """Return the path with its links resolved. Raises `JobError` if it is outside the copy or inside `.git`."""
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self._top) or ".git" in real.relative_to(self._top).parts:
            raise JobError(f"the patch for {shown} is refused: that path leaves the copy. Patch a file of the project.")
        return real

    def _matching_files(self, glob: str) -> list[Path]:
        """Return the real paths of the files that a patch's `file` names, either literally or as a glob."""
        parts = Path(glob).parts
        if (literal := self._resolve_inside_copy(self._root / glob, glob)).is_file():
            return [literal]
        wildcards = [index for index, part in enumerate(parts) if set(part) & set("*?[")]
        if not wildcards:
            return []
        first_wildcard = wildcards[0]
        base = self._resolve_inside_copy(self._root.joinpath(*parts[:first_wildcard]), glob)
        names = matches(base, ["/".join(parts[first_wildcard:])], within=self._top)
        paths = [self._resolve_inside_copy(base / name, f"{glob} ({name})") for name in names]
        return [path for path in dict.fromkeys(paths) if path.is_file()]

    def _save_original(self, path: Path) -> None:
        name = path.relative_to(self._top)
        if name not in self.touched:
            self.touched.add(name)
            _copy_if_present(path, self._diff_folder / "a" / name)

    def _replace(self, patch: Patch, cell: Mapping[str, str]) -> None:
        """Apply a `find` or `regex` patch to each file that it names. It must match in at least one of them."""
        glob = patch.file or ""
        if not (paths := self._matching_files(glob)):
            if (self._project / glob).is_file():
                why = "git ignores it, or a sandbox's 'files' lack it"
            else:
                why = "no file matches. Correct the path"
            raise JobError(f"the patch for {glob} found no such file in the copy: {why}.")
        matched = False
        for path in paths:
            try:
                new = edit(path.read_bytes(), patch, cell)
            except re.error as error:
                raise JobError(f"the regex for {glob} is not valid with this cell's values: {error}.") from None
            except UnicodeEncodeError as error:
                characters = error.object[error.start : error.end]
                raise JobError(
                    f"the patch for {glob} cannot put {characters!r} in {path.name}, which is not UTF-8."
                ) from None
            if new is not None:
                matched = True
                self._save_original(path)
                _rewrite(path, new)
        if not matched:
            sought = f"the regex '{fill(patch.regex, cell)}'" if patch.regex else f"the text {patch.find!r}"
            names = list_briefly([os.path.relpath(path, self._root) for path in paths])
            raise JobError(f"the patch for {glob} matched nothing: {sought} is not in {names}. Update the patch.")

    def _apply_diff(self, diff: str) -> None:
        """Apply a `diff` patch, which is either the text of a diff or the path of a diff file."""
        if "\n" in diff:
            shown = "the inline diff"
            data = diff.encode()
        else:
            shown = f"the diff {diff}"
            try:
                data = (self._project / diff).read_bytes().removeprefix(codecs.BOM_UTF8)
            except OSError as error:
                raise JobError(f"{shown} cannot be read: {error.strerror}. Give its path below the project.") from None
        if not data.endswith(b"\n"):  # Some editors drop the last line ending, which git needs.
            data += b"\r\n" if data.rpartition(b"\n")[0].endswith(b"\r") else b"\n"
        try:
            self._apply_with_git(data)
        except GitError as error:
            raise JobError(f"{shown} does not apply: {error.stderr.replace('error: ', '')}. Update it.") from None

    def _apply_with_git(self, diff: bytes) -> None:
        """Apply a diff with `git apply`, keeping each file's line endings and mode."""
        with_lf = diff.replace(b"\r\n", b"\n")
        strip = ("-p0",) if self._lacks_prefixes(with_lf) else ()
        names = _files_in_diff(with_lf, self._top, *strip)
        # `git diff` names files from the top of the repository; other tools, from the project's folder.
        from_top = all((self._top / name).is_relative_to(self._root) for name in names)
        folder = self._top if from_top else self._root
        modes = {}
        for name in names:
            # The last part of the path stays unresolved, because a diff may change a link itself.
            path = self._resolve_inside_copy((folder / name).parent, name) / Path(name).name
            self._resolve_inside_copy(path, name)
            self._save_original(path)
            if _is_plain_file(path):
                modes[path] = path.stat().st_mode
        try:
            _git_apply(folder, diff, *strip)
        except GitError:
            # The diff and its files were saved with different line ends. The files keep theirs.
            with_crlf = [path for path in modes if _ends_lines_with_crlf(path.read_bytes())]
            for path in with_crlf:
                _rewrite(path, path.read_bytes().replace(b"\r\n", b"\n"))
            _git_apply(folder, with_lf, *strip)
            for path in filter(_is_plain_file, with_crlf):
                _rewrite(path, path.read_bytes().replace(b"\n", b"\r\n"))
        for path, mode in modes.items():
            # Git rewrites a file with its default mode. The old mode is restored unless the diff changed the x bit.
            if _is_plain_file(path) and not (path.stat().st_mode ^ mode) & stat.S_IXUSR:
                path.chmod(stat.S_IMODE(mode))

    def _lacks_prefixes(self, diff: bytes) -> bool:
        """Return whether the diff's paths have no `a/` and `b/` prefixes, as in the output of `diff -u`.

        By default git drops the first folder of each path, and might then patch a different file.
        """
        for old, new in _HEADER.findall(os.fsdecode(diff)):
            if old == "/dev/null" and not _PREFIX.match(new):
                return True
            for name, prefix in ((old, "a/"), (new, "b/")):
                exists = os.path.isfile(self._root / name) or os.path.isfile(self._top / name)
                if exists and not name.startswith(prefix):
                    return True
        return False


def _git_apply(folder: Path, diff: bytes, *options: str) -> str:
    return git(folder, "apply", "--whitespace=nowarn", *options, stdin=diff, env=PLAIN)


def _files_in_diff(diff: bytes, folder: Path, *options: str) -> list[str]:
    """Return the paths that a diff changes. The diff is also read in reverse, for the old names of renamed files."""
    listing = _git_apply(folder, diff, "--numstat", "-z", *options)
    listing += _git_apply(folder, diff, "--numstat", "-z", *options, "--reverse")
    return sorted({record.split("\t", 2)[2] for record in records(listing)})


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _ends_lines_with_crlf(data: bytes) -> bool:
    return data.count(b"\r\n") == data.count(b"\n") > 0


def _rewrite(path: Path, data: bytes) -> None:
    """Replace a file's content and keep its mode, even if the file is read-only."""
    mode = stat.S_IMODE(path.stat().st_mode)
    path.chmod(mode | stat.S_IWUSR)
    path.write_bytes(data)
    path.chmod(mode)


def _copy_if_present(source: Path, target: Path) -> None:
    if source.is_symlink() or source.is_file():
        make_folders(target.parent)
        shutil.copy2(source, target, follow_symlinks=False)
