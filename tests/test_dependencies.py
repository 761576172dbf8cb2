"""What an install of Lanes brings along."""

import ast
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import REPOSITORY, tool, user_environment

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
MAX_CORE_PACKAGES = 30
# Each Python version has just one of these two.
ZSTD_MODULES = {"backports", "compression"}


def names_of(requirements):
    return {canonicalize_name(Requirement(requirement).name) for requirement in requirements}


def third_party_imports(path):
    modules = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            modules.add(node.module)
    return {module.partition(".")[0] for module in modules} - {*sys.stdlib_module_names, *ZSTD_MODULES, "lanes"}


def test_every_imported_package_is_declared():
    distributions = packages_distributions()
    undeclared = []
    for path in REPOSITORY.glob("lanes/**/*.py"):
        if path.parent.name == "injected":  # These run in the tested project's environment.
            continue
        declared = names_of(PROJECT["dependencies"])
        extras = {"acp": "acp", "mcp": "mcp", "combined_coverage": "coverage", "watch": "watch"}
        if extra := extras.get(path.parent.name):
            declared |= names_of(PROJECT["optional-dependencies"][extra])
        if path.name == "s3_publisher.py":
            declared |= names_of(PROJECT["optional-dependencies"]["s3"])
        for module in third_party_imports(path):
            if not declared & names_of(distributions.get(module, [])):
                undeclared.append(f"{path.relative_to(REPOSITORY)} imports {module}")
    assert undeclared == []


@pytest.mark.parametrize("python", ["3.11", "3.15"])
@pytest.mark.parametrize(
    "platform", ["x86_64-unknown-linux-musl", "aarch64-unknown-linux-musl", "x86_64-manylinux_2_28"]
)
def test_the_core_is_small_and_needs_no_compiler(platform, python):
    command = [tool("uv"), "pip", "compile", "-", "--no-header", "--no-annotate", "--only-binary", ":all:"]
    command += ["--python", sys.executable, "--python-version", python, "--python-platform", platform]
    requirements = "\n".join(PROJECT["dependencies"])

    resolved = subprocess.run(command, input=requirements, env=user_environment(), capture_output=True, text=True)

    assert resolved.returncode == 0, resolved.stderr
    packages = ["nox-lanes", *resolved.stdout.split()]
    assert len(PROJECT["dependencies"]) < len(packages) <= MAX_CORE_PACKAGES, packages
