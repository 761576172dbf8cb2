"""Installs a module of this package as `sitecustomize`, which Python imports whenever it starts."""

from pathlib import Path


def install_as_sitecustomize(module: str, folder: Path) -> None:
    """Write the named module of this package to `folder/sitecustomize.py`.

    The code of `next_sitecustomize` is appended, so that a `sitecustomize` later on the import path still runs.
    """
    package = Path(__file__).parent
    parts = [(package / f"{name}.py").read_bytes() for name in (module, "next_sitecustomize")]
    (folder / "sitecustomize.py").write_bytes(b"\n".join(parts))
