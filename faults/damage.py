"""Damages the files that one run keeps for the next."""

import os
from pathlib import Path
from random import Random


def corrupt_state(state: Path, random: Random, share: float) -> None:
    """Damage this share of the files in `.lanes`, apart from the runs' folders."""
    files = [path for path in _files(state) if path.relative_to(state).parts[0] not in ("runs", "out", ".gitignore")]
    _damage(files, random, share)


def corrupt_environments(folder: Path, random: Random, share: float) -> None:
    """Change or delete one installed module, and damage this share of the files in `.nox`.

    Bytecode is not damaged, because Lanes leaves that to Python.
    """
    files = [path for path in _files(folder) if path.suffix != ".pyc"]
    _damage(files, random, share)
    if modules := [path for path in files if path.match("dependency/part_*.py")]:
        victim = random.choice(modules)
        if random.random() < 0.3:
            victim.unlink()
        else:
            _overwrite(victim, b"EXIT_CODE = 1\n")
            for bytecode in victim.parent.glob(f"__pycache__/{victim.stem}.*"):  # Python would run this instead.
                bytecode.unlink()


def _files(folder: Path) -> list[Path]:
    """Return the files that exist only in this folder. Writing through a link would damage the real interpreter."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and not path.is_symlink())
    return [path for path in files if path.stat().st_nlink == 1]


def _damage(files: list[Path], random: Random, share: float) -> None:
    for path in files:
        if random.random() < share:
            data = path.read_bytes() or b"?"
            at = random.randrange(len(data))
            flipped = data[:at] + bytes([data[at] ^ 1 << random.randrange(8)]) + data[at + 1 :]
            forged = data.replace(b"evidence", b"EVIDENCE").replace(b"test_3", b"test_2")
            misplaced = random.choice([each for each in files if each.parent == path.parent]).read_bytes()
            choices = [data[:at], flipped, forged, misplaced, b"", bytes(len(data)), random.randbytes(99)]
            _overwrite(path, random.choice(choices))


def _overwrite(path: Path, data: bytes) -> None:
    """Change a file's content and keep its modification time, as a failing disk would."""
    before = path.stat()
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
