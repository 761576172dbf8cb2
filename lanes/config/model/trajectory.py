"""Assertions, and the agent whose transcript they grade."""

from typing import Literal

from lanes.config.model.values import Duration, Section


class Assertions(Section, frozen=True, kw_only=True):
    shorthand = "path"
    path: tuple[str, ...]
    transcript: str | None = None
    server: str | None = None
    fixture: str | None = None
    timeout: Duration | None = None


class Agent(Section, frozen=True, kw_only=True):
    vendor: Literal["claude", "codex", "gemini", "cursor"]
    prompt: str
    model: str | None = None
    bin: str | None = None
    approve: Literal["all"] | None = None
