"""Records what a build's calls of a C or C++ compiler depend on.

The preprocessor's output holds a source file with all its headers, and the compiler's version. Lanes therefore runs the
preprocessor again to see whether an object file would be the same, as ccache does: https://ccache.dev/manual/latest.html
"""

from __future__ import annotations

import os
import re

from .build_git_queries import ask

TYPE_CHECKING = False  # Every build loads this file, so it avoids importing `typing`.
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from .build_git_queries import Answer

# A compiler reads these by itself. Those that act on the preprocessor show in its output.
VARIABLES = ("PATH", "LIBRARY_PATH", "COMPILER_PATH", "GCC_*", "SDKROOT", "MACOSX_DEPLOYMENT_TARGET")

_COMPILER = r"([\w.]+-)*(cc|gcc|clang|[cg]\+\+|clang\+\+)(-[\d.]+)?"
_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")
# With one of these, the compiler reads or writes files that the preprocessor does not show.
_UNSUPPORTED_OPTIONS = ("@", "-M", "-Wp,-M", "-Wa,", "-fprofile", "-fplugin", "-fmodule", "-save-temps", "-framework")
# Any other library might be linked statically, from a folder that only the linker knows.
_SYSTEM_LIBRARIES = r"-l(c|m|dl|rt|util|pthread|stdc\+\+|c\+\+|python[\d.]+\w?)"


class CompilerCalls:
    """The compiler calls of one build. `work` is the start of the paths that are deleted after the build."""

    def __init__(self, work: str, on_read: Callable[[str], None]) -> None:
        self.answers: list[Answer] = []
        self._work = work
        self._on_read = on_read
        self._sources: dict[str, str] = {}  # The name of the compiler for each source file.

    def record(self, argv: Sequence[str], folder: str, env: Mapping[str, str] | None) -> bool:
        """Record a command that is about to start. Return False unless it compiles or links in a known way."""
        if not re.fullmatch(_COMPILER, os.path.basename(argv[0])) or "-o" not in argv[:-1]:
            return False
        position = argv.index("-o")
        words = [*argv[:position], *argv[position + 2 :]]
        if not argv[position + 1].startswith(self._work) or any(w.startswith(_UNSUPPORTED_OPTIONS) for w in words):
            return False
        sources = [os.path.join(folder, word) for word in words if word.endswith(_SOURCE_SUFFIXES)]
        if "-c" not in words:
            return not sources and self._record_linking(words[1:], folder)
        if not sources or any(self._work in word for word in words):
            return False
        self._sources.update(dict.fromkeys(sources, os.path.basename(argv[0])))
        preprocess = [*words, "-E", "-dD"]
        self.answers.append((folder, preprocess, "", ask(folder, preprocess, "", env)))
        return True

    def compilers_of_lost_sources(self) -> set[str]:
        """Return the compilers whose calls cannot be repeated, because the build has deleted the source file."""
        return {compiler for source, compiler in self._sources.items() if not os.path.exists(source)}

    def _record_linking(self, words: Sequence[str], folder: str) -> bool:
        for word in words:
            for part in re.split("[,=]", word):  # An example is `-Wl,--version-script=exports.map`.
                if part.startswith("-l") and not re.fullmatch(_SYSTEM_LIBRARIES, part):
                    return False
                if os.path.isfile(path := os.path.join(folder, part)):
                    self._on_read(path)
        return True
