"""Installs a module of this package as `sitecustomize`, which Python imports whenever it starts."""

from pathlib import Path


def install_as_sitecustomize(module: str, folder: Path) -> None:
    """Write `folder/sitecustomize.py` from the named module, followed by the code that runs the next such module."""
    package = Path(__file__).parent
    parts = [(package / f"{name}.py").read_bytes() for name in (module, "next_sitecustomize")]
    (folder / "sitecustomize.py").write_bytes(b"\n".join(parts))
