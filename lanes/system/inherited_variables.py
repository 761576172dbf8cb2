"""Decides which of the caller's environment variables a job inherits or a cache key holds, and reads on/off ones."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

# Nox reads these variables as if they were flags, and would silently run fewer or other variants.
NOX_SELECTORS = frozenset({"NOXSESSION", "NOXPYTHON", "NOXEXTRAPYTHON", "NOXFORCEPYTHON", "NOX_PARALLEL"})

# Git sets these variables for its hooks. They would point every call of git at the hook's repository.
GIT_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")

NO_OBSERVER = "LANES_NO_OBSERVER"  # With this variable on, Lanes observes no system calls.
NO_HIDING = "LANES_NO_HIDING"  # With this variable on, Lanes checks a sandboxed agent's paths and hides nothing.

# No cache key holds these. Lanes or the job's shell sets them anew, or they only describe the caller's shell.
NEVER_IN_A_KEY = frozenset({"LANES_RUN_ID", "LANES_TRIAL", "TMPDIR", "PWD", "OLDPWD", "SHLVL", "_"})

# These variables identify a login session, a terminal or a CI step. Only set or unset is in a cache key.
SESSION_HANDLES = frozenset(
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

# The GIT_CONFIG_ variables are withheld too, because CI servers pass a token to git in them.
_WITHHELD_NAMES = frozenset({*NOX_SELECTORS, *GIT_REDIRECTS, "GIT_CONFIG_PARAMETERS", "GIT_CONFIG_COUNT"})
_WITHHELD_PREFIXES = ("GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_", "LANES_")


def is_inherited(name: str) -> bool:
    """Return whether a job may inherit this variable from the process that started Lanes."""
    return not (name in _WITHHELD_NAMES or name.startswith(_WITHHELD_PREFIXES))


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    """Return whether a variable's name matches one of the names or globs in `patterns`, such as a job's `pass_env`."""
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def is_on(value: str | None) -> bool:
    """Return whether a variable's value turns something on. Unset, empty, "0", "false", "no" and "off" do not."""
    return (value or "").strip().lower() not in ("", "0", "false", "no", "off")
