"""A cell's patches, applied to its copy and written down as one diff."""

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
_PREFIX = re.compile(r'"?[abciow12]/')  # git's, with those of diff.mnemonicPrefix


class Patcher:
    """Changes files below `top`, and remembers how they were in the folder `records`."""

    def __init__(self, project: Path, top: Path, root: Path, records: Path) -> None:
        self._project = project  # in the checkout, where diffs are read from
        self._top = top.resolve()
        self._root = root.resolve()
        self._records = records
        self.touched: set[Path] = set()  # below `top`

    def apply(self, patches: Iterable[Patch], cell: Mapping[str, str]) -> None:
        chosen = [patch for patch in patches if applies(patch.only, dict(cell))]
        for patch in chosen:
            if patch.file:
                self._files(patch.file)  # a path that leaves the copy is refused before anything is written
        for patch in chosen:
            if patch.diff:
                self._apply_diff(patch.diff)
            else:
                self._replace(patch, cell)

    def diff(self) -> bytes:
        """For `git apply` at the top of the repository."""
        if not self.touched:
            return b""
        for name in self.touched:
            _copy(self._top / name, self._records / "b" / name)
        for side in "ab":
            (self._records / side).mkdir(parents=True, exist_ok=True)
        options = ("--no-index", "--no-prefix", "--no-renames", "--no-ext-diff", "--binary")
        return os.fsencode(git(self._records, "diff", *options, "a", "b", env=PLAIN, ok=(0, 1)))

    def undo(self) -> None:
        for name in self.touched:
            (self._top / name).unlink(missing_ok=True)
            _copy(self._records / "a" / name, self._top / name)

    def _inside(self, path: Path, shown: str) -> Path:
        """Where the path really is."""
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self._top) or ".git" in real.relative_to(self._top).parts:
            raise JobError(f"the patch for {shown} is refused: that path leaves the copy. Patch a file of the project.")
        return real

    def _files(self, glob: str) -> list[Path]:
        parts = Path(glob).parts
        fixed = next((index for index, part in enumerate(parts) if set(part) & set("*?[")), len(parts))
        if (whole := self._inside(self._root / glob, glob)).is_file():
            return [whole]
        if fixed == len(parts):
            return []
        base = self._inside(self._root.joinpath(*parts[:fixed]), glob)
        names = matches(base, ["/".join(parts[fixed:])], within=self._top)
        found = (self._inside(base / name, f"{glob} ({name})") for name in names)
        return [path for path in dict.fromkeys(found) if path.is_file()]

    def _remember(self, path: Path) -> None:
        name = path.relative_to(self._top)
        if name not in self.touched:
            self.touched.add(name)
            _copy(path, self._records / "a" / name)

    def _replace(self, patch: Patch, cell: Mapping[str, str]) -> None:
        glob = patch.file or ""
        if not (paths := self._files(glob)):
            left_out = (self._project / glob).is_file()
            why = "git ignores it, or a sandbox's 'files' lack it" if left_out else "no file matches. Correct the path"
            raise JobError(f"the patch for {glob} found no such file in the copy: {why}.")
        matched = False
        for path in paths:
            try:
                new = edit(path.read_bytes(), patch, cell)
            except re.error as error:
                raise JobError(f"the regex for {glob} is not valid with this cell's values: {error}.") from None
            except UnicodeEncodeError as error:
                wrong = error.object[error.start : error.end]
                raise JobError(
                    f"the patch for {glob} cannot put {wrong!r} in {path.name}, which is not UTF-8."
                ) from None
            if new is not None:
                matched = True
                self._remember(path)
                _rewrite(path, new)
        if not matched:
            sought = f"the regex '{fill(patch.regex, cell)}'" if patch.regex else f"the text {patch.find!r}"
            names = list_briefly([os.path.relpath(path, self._root) for path in paths])
            raise JobError(f"the patch for {glob} matched nothing: {sought} is not in {names}. Update the patch.")

    def _apply_diff(self, diff: str) -> None:
        inline = "\n" in diff
        shown = "the inline diff" if inline else f"the diff {diff}"
        try:
            data = diff.encode() if inline else (self._project / diff).read_bytes().removeprefix(codecs.BOM_UTF8)
        except OSError as error:
            raise JobError(f"{shown} cannot be read: {error.strerror}. Give its path below the project.") from None
        if not data.endswith(b"\n"):  # as some editors save it
            data += b"\r\n" if data.rpartition(b"\n")[0].endswith(b"\r") else b"\n"
        try:
            self._apply_with_git(data)
        except GitError as error:
            raise JobError(f"{shown} does not apply: {error.said.replace('error: ', '')}. Update it.") from None

    def _apply_with_git(self, diff: bytes) -> None:
        with_lf = diff.replace(b"\r\n", b"\n")
        strip = ("-p0",) if self._lacks_prefixes(with_lf) else ()
        names = _names_in(with_lf, self._top, *strip)
        # `git diff` names files from the top of the repository; other tools, from the project's folder.
        from_top = all((self._top / name).is_relative_to(self._root) for name in names)
        folder = self._top if from_top else self._root
        paths = [self._inside((folder / name).parent, name) / Path(name).name for name in names]
        for name, path in zip(names, paths, strict=True):
            self._inside(path, name)
            self._remember(path)
        modes = {path: path.stat().st_mode for path in paths if _is_plain_file(path)}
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
            # Git knows only whether a file is executable.
            if _is_plain_file(path) and not (path.stat().st_mode ^ mode) & stat.S_IXUSR:
                path.chmod(stat.S_IMODE(mode))

    def _lacks_prefixes(self, diff: bytes) -> bool:
        """As from `diff -u`. Git would drop each name's first folder, and might find another file to patch."""
        for old, new in _HEADER.findall(os.fsdecode(diff)):
            if old == "/dev/null" and not _PREFIX.match(new):
                return True
            names = [name for name, prefix in ((old, "a/"), (new, "b/")) if not name.startswith(prefix)]
            if any(os.path.isfile(folder / name) for name in names for folder in (self._root, self._top)):
                return True
        return False


def _git_apply(folder: Path, diff: bytes, *options: str) -> str:
    return git(folder, "apply", "--whitespace=nowarn", *options, stdin=diff, env=PLAIN)


def _names_in(diff: bytes, folder: Path, *options: str) -> list[str]:
    """Read backward too, for the old name of a renamed file."""
    listing = "".join(_git_apply(folder, diff, "--numstat", "-z", *options, *way) for way in ((), ("--reverse",)))
    return sorted({record.split("\t", 2)[2] for record in records(listing)})


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _ends_lines_with_crlf(data: bytes) -> bool:
    return data.count(b"\r\n") == data.count(b"\n") > 0


def _rewrite(path: Path, data: bytes) -> None:
    """Also a read-only file."""
    mode = stat.S_IMODE(path.stat().st_mode)
    path.chmod(mode | stat.S_IWUSR)
    path.write_bytes(data)
    path.chmod(mode)


def _copy(source: Path, target: Path) -> None:
    if source.is_symlink() or source.is_file():
        make_folders(target.parent)
        shutil.copy2(source, target, follow_symlinks=False)
