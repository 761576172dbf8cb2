"""Defines and validates the keys of a live check: the MCP server, the request to send, and what to expect."""

import re
from typing import Any, Literal

from lanes.config.model.field_types import Section, Variable
from lanes.trajectory.text_expectations import TextExpect, given_keys

# This matches a variable such as {{fixture}}. The group is its name.
PLACEHOLDER = re.compile(r"\{\{\s*([^{}\s]+)\s*\}\}")

Level = Literal["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]


def _check_json_paths(*paths: str) -> None:
    """Raise `ValueError` for a path that has anything but keys and list indexes, such as a wildcard."""
    for path in paths:
        if not re.fullmatch(r"(\$|[^$.\[\]*]+)(\.[^.\[\]*]+|\[\d+\])*", path):
            raise ValueError(f"{path!r} is not a JSON path of the form $.a.b[0].c.")


class Sampling(Section, frozen=True, kw_only=True):
    """The fixed reply that Lanes gives when an MCP server asks the client to generate text with a model."""

    text: str = ""
    model: str = "mock"
    stop_reason: str = "end_turn"


class Capabilities(Section, frozen=True, kw_only=True):
    """The client features that Lanes offers to a server, with the fixed answer for each."""

    roots: tuple[str, ...] = ()
    sampling: Sampling | None = None
    elicitation: dict[str, Any] = {}  # This holds `action`, and either `content` or the content's own keys.

    def __post_init__(self) -> None:
        if self.elicitation.get("action", "accept") not in ("accept", "decline", "cancel"):
            raise ValueError("the elicitation's 'action' must be accept, decline or cancel.")


class Server(Section, frozen=True, kw_only=True):
    """The `server` key, which says how to start an MCP server or where to connect to one."""

    transport: Literal["stdio", "http", "sse"] = "stdio"
    command: str = ""
    args: list[str] | None = None
    env: dict[Variable, str] = {}
    docker: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    client_capabilities: Capabilities = Capabilities()

    def __post_init__(self) -> None:
        if self.transport == "stdio" and self.url and not self.command:
            raise ValueError("a 'url' needs 'transport: http' or 'transport: sse'.")
        if self.transport != "stdio" and not self.url.lower().startswith(("http://", "https://")):
            raise ValueError(f"'transport: {self.transport}' needs a 'url' that starts with http:// or https://.")


class Expect(TextExpect, frozen=True, kw_only=True):
    """The `expect` key, which holds expectations about the reply and about files after the request."""

    not_error: bool | None = None
    is_error: bool | None = None
    json_path: dict[str, Any] = {}
    min_results: int | None = None
    max_results: int | None = None
    net_delta: Any = None
    file_contains: dict[str, str] = {}
    file_not_contains: dict[str, str] = {}
    file_not_exists: tuple[str, ...] = ()
    file_unchanged: tuple[str, ...] = ()
    min_progress: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_json_paths(*self.json_path)
        for path in self.file_not_exists:
            if "*" in path:
                raise ValueError(f"{path!r} has a wildcard, which a path cannot. Name each file.")

    def forbidden_texts(self) -> tuple[str, ...]:
        """Return the texts of `not_contains`, `file_not_contains` and `not_contains_data`, which must be absent."""
        return (*self.not_contains, *self.file_not_contains.values(), *getattr(self, "not_contains_data", ()))


class LogExpect(Expect, frozen=True, kw_only=True):
    """The `expect` key of `assert_logging`, which can also describe the server's log messages."""

    min_messages: int | None = None
    contains_level: tuple[Level, ...] = ()
    contains_data: tuple[str, ...] = ()


class NotificationExpect(Expect, frozen=True, kw_only=True):
    """The `expect` key of `assert_notifications`, which can also describe the server's notifications."""

    min_count: int | None = None
    max_count: int | None = None
    methods: tuple[str, ...] = ()
    not_methods: tuple[str, ...] = ()
    contains_data: tuple[str, ...] = ()
    not_contains_data: tuple[str, ...] = ()


class Step(Section, frozen=True, kw_only=True):
    """One tool call in `setup`. `capture` maps the names of variables to JSON paths in the call's reply."""

    tool: str
    args: dict[str, Any] = {}
    capture: dict[str, str] = {}

    def __post_init__(self) -> None:
        _check_json_paths(*self.capture.values())


class Block(Section, frozen=True, kw_only=True):
    """The base of the `assert` and `assert_*` keys, each of which is one request and its expectations."""

    expect: Expect = Expect()

    def __post_init__(self) -> None:
        if not given_keys(self.expect) and getattr(self, "expect_notification", None) is None:
            raise ValueError("it expects nothing. Add 'expect', such as 'expect: {not_error: true}'.")
        if self.expect.min_progress is not None and not getattr(self, "capture_progress", False):
            raise ValueError("'min_progress' needs 'capture_progress: true', in an 'assert' block.")


class ToolBlock(Block, frozen=True, kw_only=True):
    """The `assert` key, which calls a tool."""

    tool: str
    args: dict[str, Any] = {}
    capture_progress: bool = False


class SamplingBlock(ToolBlock, frozen=True, kw_only=True):
    """The `assert_sampling` key, which calls a tool and answers its sampling requests with `mock_text`."""

    mock_text: str = ""
    mock_model: str = "mock"


class NotificationsBlock(ToolBlock, frozen=True, kw_only=True):
    """The `assert_notifications` key, which calls a tool and checks the notifications that arrive."""

    expect: NotificationExpect = NotificationExpect()


class LoggingBlock(Block, frozen=True, kw_only=True):
    """The `assert_logging` key, which checks the server's log messages, optionally after calling a tool."""

    expect: LogExpect = LogExpect()
    set_level: Level | None = None
    tool: str = ""
    args: dict[str, Any] = {}


class Page(Section, frozen=True, kw_only=True):
    """The `list` key, which requests a server's resources or prompts, from the start or from `cursor` on."""

    cursor: str = ""


class ResourcesBlock(Block, frozen=True, kw_only=True):
    """The `assert_resources` key, which lists, reads or subscribes to resources."""

    list: Page | None = None
    read: str = ""
    subscribe: str = ""
    unsubscribe: str = ""
    expect_notification: bool | None = None

    def __post_init__(self) -> None:
        if (self.list and self.read) or not (self.list or self.read or self.subscribe):
            raise ValueError("it needs either 'list: {}' or 'read: URI'.")
        if self.expect_notification is not None and not self.subscribe:
            raise ValueError("'expect_notification' needs 'subscribe: URI'.")
        super().__post_init__()


class Prompt(Section, frozen=True, kw_only=True):
    """The `get` key of `assert_prompts`, which names a prompt and gives its arguments."""

    name: str
    arguments: dict[str, str] = {}


class PromptsBlock(Block, frozen=True, kw_only=True):
    """The `assert_prompts` key, which lists the prompts or gets one."""

    list: Page | None = None
    get: Prompt | None = None

    def __post_init__(self) -> None:
        if (self.list is None) == (self.get is None):
            raise ValueError("it needs either 'list: {}' or 'get: {name: NAME}'.")
        super().__post_init__()


class Reference(Section, frozen=True, kw_only=True):
    """The prompt or resource template that has the argument to complete."""

    type: Literal["ref/prompt", "ref/resource"]
    name: str


class Argument(Section, frozen=True, kw_only=True):
    """The argument to complete, with the part of its value that is typed so far."""

    name: str
    value: str = ""


class CompletionBlock(Block, frozen=True, kw_only=True):
    """The `assert_completion` key, which asks the server to complete an argument's value."""

    ref: Reference
    argument: Argument
