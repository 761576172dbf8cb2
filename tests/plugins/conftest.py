import textwrap

import pytest


@pytest.fixture
def install(tmp_path):
    """Return a function that installs a one-module package, and returns the variables with which Lanes finds it.

    The package registers the module's attribute `Plugin`. The module can use every name of `lanes.api`.
    """
    site = tmp_path / "site"

    def install_package(group, source, name="acme", package="acme-tools", version="2.5"):
        module = package.replace("-", "_")
        metadata = site / f"{module}-0.dist-info"
        metadata.mkdir(parents=True, exist_ok=True)
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n")
        (metadata / "entry_points.txt").write_text(f"[lanes.{group}]\n{name} = {module}:Plugin\n")
        (site / f"{module}.py").write_text("import os, sys\nfrom lanes.api import *\n" + textwrap.dedent(source))
        return {"PYTHONPATH": site}

    return install_package
