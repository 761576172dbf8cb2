"""Reads pip's config files and `PIP_*` variables, and translates them for uv, which reads neither.

The files and their order are described in https://pip.pypa.io/en/stable/topics/configuration/
"""

import configparser
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from lanes.system.inherited_variables import is_on


class NeedsPip(Exception):
    """An installation uses something that Lanes cannot hand to uv with the same meaning. The message names it."""


_VARIABLES = {
    "index-url": "UV_INDEX_URL",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "keyring-provider": "UV_KEYRING_PROVIDER",
    # Only uv has the following options.
    "default-index": "UV_DEFAULT_INDEX",
    "index-strategy": "UV_INDEX_STRATEGY",
    "exclude-newer": "UV_EXCLUDE_NEWER",
}
_LIST_VARIABLES = {
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "constraint": "UV_CONSTRAINT",
    "build-constraint": "UV_BUILD_CONSTRAINT",
    "trusted-host": "UV_INSECURE_HOST",
    "index": "UV_INDEX",
}
# These settings have no effect on what is installed.
_WITHOUT_EFFECT = {
    *("cache-dir", "no-cache-dir", "default-timeout", "timeout", "retries", "resume-retries", "exists-action"),
    *("quiet", "verbose", "no-color", "progress-bar", "no-input", "log", "format"),
    *("disable-pip-version-check", "no-python-version-warning", "no-warn-script-location", "root-user-action"),
    *("break-system-packages", "require-virtualenv", "require-venv", "respect-virtualenv", "config-file"),
}
# pip would ignore uv's variables, so those that choose packages are dropped. These only say how uv works.
_UV_OWN_VARIABLES = (
    *("UV_CACHE_DIR", "UV_NO_CACHE", "UV_CONCURRENT_", "UV_HTTP_", "UV_OFFLINE"),
    *("UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_INSECURE_HOST"),
    "UV_DYNAMIC_VERSIONING_",  # These belong to a plugin for build backends, and not to uv.
)
_UV_INDEX_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL")


def environment_for_uv(env: Mapping[str, str], venv: Path | None) -> dict[str, str]:
    """Return the variables under which uv installs what pip would under `env`. Raise `NeedsPip` if there are none.

    `venv` is None for an environment that is yet to be made.
    """
    if venv and b"include-system-site-packages = true" in (venv / "pyvenv.cfg").read_bytes():
        raise NeedsPip("the system's packages, which uv does not see")
    settings = read_settings(env, venv)
    passed_on: tuple[str, ...] = _UV_OWN_VARIABLES
    if settings.keys().isdisjoint({"index-url", "extra-index-url", "no-index"}):
        passed_on += _UV_INDEX_VARIABLES
    translated = {
        name: value for name, value in env.items() if not name.startswith("UV_") or name.startswith(passed_on)
    }
    # pip takes the best version from all indexes, and reads neither uv's config nor a project's `tool.uv`.
    translated.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
    translated |= {"UV_NO_CONFIG": "1", "UV_NO_SOURCES": "1"}
    return with_settings(translated, settings)


def with_settings(env: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """Return uv's variables `env`, with pip's settings added to them. A setting is named like its option."""
    translated = dict(env)
    for name, value in settings.items():
        if name in _VARIABLES:
            translated[_VARIABLES[name]] = os.path.expanduser(value)
        elif name in _LIST_VARIABLES:
            variable = _LIST_VARIABLES[name]
            translated[variable] = " ".join([*env.get(variable, "").split(), *value.split()])
        elif name == "find-links":  # pip passes over a folder that does not exist, and uv does not.
            places = [os.path.expanduser(place) for place in value.split()]
            if existing := [place for place in places if "://" in place or os.path.exists(place)]:
                translated["UV_FIND_LINKS"] = ",".join(filter(None, [env.get("UV_FIND_LINKS"), *existing]))
        elif name == "proxy":
            translated |= {"HTTP_PROXY": value, "HTTPS_PROXY": value}
        elif name == "pre":
            translated |= {"UV_PRERELEASE": "allow"} if is_on(value) else {}
        elif name == "no-index":
            if is_on(value):
                translated["UV_CONFIG_FILE"] = str(Path(__file__).with_name("no_index.toml"))
                translated.pop("UV_NO_CONFIG", None)
        elif name not in _WITHOUT_EFFECT:
            raise NeedsPip(f"pip's setting {name}")
    return translated


def read_settings(env: Mapping[str, str], venv: Path | None) -> dict[str, str]:
    """Return the settings of `pip install` that have a value, by the name of their option."""
    parser = configparser.RawConfigParser(strict=False)
    parser.optionxform = _option_name  # type: ignore[method-assign,assignment]
    try:
        parser.read(_config_files(env, venv))
    except (configparser.Error, UnicodeError):
        raise NeedsPip("pip's config, which Lanes cannot read") from None
    sources = [dict(parser[section]) for section in ("global", "install") if section in parser]
    sources.append({_option_name(name[4:]): value for name, value in env.items() if name.startswith("PIP_")})
    settings: dict[str, str] = {}
    for source in sources:
        settings |= {name: value for name, value in source.items() if value}
    settings.pop("version", None)  # Python's Docker images set $PIP_VERSION, which pip ignores.
    return settings


def _option_name(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("--")


def _config_files(env: Mapping[str, str], venv: Path | None) -> list[Path]:
    """Return the files that pip reads. A later one overrides an earlier one."""
    named = env.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    home = Path(env.get("HOME") or Path.home())
    system = [Path(folder, "pip/pip.conf") for folder in (env.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)]
    system.append(Path("/etc/pip.conf"))
    user = [home / ".pip/pip.conf", Path(env.get("XDG_CONFIG_HOME") or home / ".config", "pip/pip.conf")]
    if sys.platform == "darwin":
        system.append(Path("/Library/Application Support/pip/pip.conf"))
        user.append(home / "Library/Application Support/pip/pip.conf")
    own = [venv / "pip.conf"] if venv else []
    if named and os.path.exists(named):
        return [*system, *own, Path(named)]
    return [*system, *user, *own]
