"""Decides which of a job's environment variables are in its cache key, and computes their digests."""

import os
from collections.abc import Collection, Mapping
from hashlib import pbkdf2_hmac

from lanes.cache.cache_key import digest_of
from lanes.config.model.job import Job
from lanes.plan.request import PlannedJob
from lanes.secrets.masker import Masker
from lanes.system.inherited_variables import matches_any

# These are never in the key. Lanes or the job's shell sets them anew, or they only describe the caller's shell.
_NOT_COUNTED = frozenset({"LANES_RUN_ID", "TMPDIR", "PWD", "OLDPWD", "SHLVL", "_"})

# These variables identify a login session, a terminal or a CI step. Only set or unset is in the key.
_SESSION_HANDLES = frozenset(
    {
        *("SSH_AUTH_SOCK", "SSH_AGENT_PID", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "GPG_TTY", "GPG_AGENT_INFO"),
        *("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "SESSION_MANAGER", "SWAYSOCK"),
        *("XDG_SESSION_ID", "XDG_VTNR", "XDG_ACTIVATION_TOKEN", "DESKTOP_STARTUP_ID", "I3SOCK"),
        *("INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID", "MANAGERPID", "MEMORY_PRESSURE_WATCH"),
        *("SECURITYSESSIONID", "LaunchInstanceID", "XPC_SERVICE_NAME", "WSL_INTEROP"),
        *("TTY", "WINDOWID", "TERM_SESSION_ID", "ITERM_SESSION_ID", "WT_SESSION", "SHELL_SESSION_ID"),
        *("TMUX", "TMUX_PANE", "STY", "WINDOW", "ZELLIJ_PANE_ID", "ZELLIJ_SESSION_NAME", "NVIM"),
        *("KITTY_WINDOW_ID", "KITTY_PID", "KITTY_LISTEN_ON", "KITTY_PUBLIC_KEY", "WEZTERM_PANE", "WEZTERM_UNIX_SOCKET"),
        *("ALACRITTY_WINDOW_ID", "ALACRITTY_SOCKET", "ALACRITTY_LOG", "TILIX_ID", "TERMINATOR_UUID"),
        *("GNOME_TERMINAL_SCREEN", "GNOME_TERMINAL_SERVICE"),
        *("KONSOLE_DBUS_SERVICE", "KONSOLE_DBUS_SESSION", "KONSOLE_DBUS_WINDOW"),
        *("VSCODE_IPC_HOOK_CLI", "VSCODE_GIT_IPC_HANDLE", "VSCODE_NONCE", "VSCODE_PID"),
        *("STARSHIP_SESSION_KEY", "ATUIN_SESSION", "ATUIN_HISTORY_ID", "DIRENV_DIFF", "DIRENV_WATCHES"),
        *("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"),
        *("ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_URL"),
        *("TEAMCITY_BUILD_PROPERTIES_FILE", "TEAMCITY_PROCESS_FLOW_ID", "TEAMCITY_PROCESS_PARENT_FLOW_ID"),
    }
)

# This variable can select tests, and a pass of some tests must never stand in for a pass of all.
_ALWAYS_COUNTED = "PYTEST_ADDOPTS"

_SECRET_ROUNDS = 100_000


def variable_digests(job: PlannedJob, env: Mapping[str, str], masker: Masker) -> dict[str, str]:
    """Return a digest for each variable that counts in the job's key. The names have the form `$NAME`."""
    secrets = {str(secret.name) for secret in job.definition.secrets}
    digests = {}
    for name, value in env.items():
        if not _is_in_key(name, job.definition, secrets):
            continue
        data = os.fsencode(value)
        if name in _SESSION_HANDLES:
            digest = digest_of(bool(value))
        elif name in secrets or masker.holds(data):
            # A secret gets a slow, salted digest, because a weak password could be guessed from a fast one.
            salt = os.fsencode(f"{job.id} {name}")
            digest = pbkdf2_hmac("sha256", data, salt, _SECRET_ROUNDS).hex()
        else:
            digest = digest_of(data)
        digests[f"${name}"] = digest
    return digests


def _is_in_key(name: str, job: Job, secrets: Collection[str]) -> bool:
    """Return whether an environment variable belongs in the job's cache key.

    `PYTEST_ADDOPTS` always does. Those in `ignore_env` or `_NOT_COUNTED` do not. Of the rest, all do, or with
    `trust_inputs` only the secrets and those in `pass_env`.
    """
    if name == _ALWAYS_COUNTED:
        return True
    if name in _NOT_COUNTED or matches_any(name, job.ignore_env):
        return False
    return not job.trust_inputs or name in secrets or matches_any(name, job.pass_env)
