"""The types of the keys of `@lanes.job`, for editors and type checkers. Nothing imports this module at run time.

A test keeps these keys equal to those of `lanes.config.model`, which describes each of them.
"""

from collections.abc import Mapping, Sequence, Set
from datetime import timedelta
from os import PathLike
from typing import Literal, TypedDict, Union

# These aliases use `Union`, because a noxfile may be checked for a Python that is older than `|` between types.
# ruff: noqa: UP007
Text = Union[str, PathLike[str]]
Value = Union[Text, int]  # A float is refused, because Python reads 3.10 as 3.1.
Texts = Union[Text, Sequence[Text], Set[str]]
Values = Union[Value, Sequence[Value], Set[Value]]
Command = Union[str, Sequence[Value]]
Duration = Union[str, float, timedelta]
System = Literal["linux", "macos"]


class InvokeTaskKeys(TypedDict, total=False):
    """The keys of a step that runs an Invoke task."""

    invoke: str
    args: Values


# One `Sequence` covers both a command's arguments and a list of steps. With two, mypy cannot type a mixed list.
Steps = Union[str, InvokeTaskKeys, Sequence[Union[Value, Sequence[Value], InvokeTaskKeys]]]


class SecretKeys(TypedDict, total=False):
    """The keys of an entry of `secrets`."""

    name: str
    if_missing: Literal["fail", "skip", "run"]


class ArtifactsKeys(TypedDict, total=False):
    """The keys of `artifacts`."""

    paths: Texts
    unchanged: Literal["keep", "drop"]


class PatchKeys(TypedDict, total=False):
    """The keys of an entry of `patches`."""

    file: Text
    find: str
    regex: str
    to: str
    diff: Text
    only: Mapping[str, Values]


class BuildKeys(TypedDict, total=False):
    """The keys of an image's `build`."""

    context: Text
    args: Mapping[str, Value]
    base: Text


class ImageKeys(TypedDict, total=False):
    """The keys that both `container` and a service accept."""

    image: str
    build: Union[Text, BuildKeys]
    ports: Mapping[str, int]


class ContainerKeys(ImageKeys, total=False):
    """The keys of `container`."""

    user: Union[str, int]
    docker_socket: bool
    memory: str
    network: Union[Literal["none"], bool]


class ReadyKeys(TypedDict, total=False):
    """The keys of a service's `ready`."""

    tcp: int
    http: Union[str, int]
    run: Command
    log: str
    timeout: Duration


class ServiceKeys(ImageKeys, total=False):
    """The keys of an entry of `services`."""

    env: Mapping[str, Value]
    command: Command
    ready: ReadyKeys


class BudgetKeys(TypedDict, total=False):
    """The keys of `budget`."""

    tokens: int
    cost_usd: Union[str, float]
    time: Duration


class _SharedKeys(TypedDict, total=False):
    """The keys that both a job and an override accept."""

    args: Values
    setup: Steps
    check: Steps
    teardown: Steps
    on_timeout: Steps

    needs: Texts
    after: Texts
    serial: bool
    locks: Texts

    timeout: Duration
    retries: int
    repeat: int
    pass_rate: Union[str, float]
    budget: Union[BudgetKeys, None]
    allow_failure: bool

    env: Mapping[str, Value]
    cwd: Text
    secrets: Union[str, SecretKeys, Sequence[Union[str, SecretKeys]], Set[str]]
    trust_archives: bool
    pass_env: Texts

    junit: Texts
    min_tests: Union[int, None]
    artifacts: Union[Texts, ArtifactsKeys]
    suite: Union[str, None]
    workers: Union[int, Literal["auto"]]
    worker_mode: Literal["pytest", "command", None]
    group_by: Literal["test", "class", "file"]

    cache: Union[bool, None]
    inputs: Texts
    trust_inputs: bool
    ignore_env: Texts

    workspace: Literal["checkout", "copy", "sandbox", None]
    patches: Union[PatchKeys, Sequence[PatchKeys]]
    caches: Texts
    files: Texts
    tools: Texts

    container: Union[str, ContainerKeys, None]
    services: Mapping[str, Union[str, ServiceKeys]]
    keep_processes: Texts

    opt_in: Union[bool, str, None]
    local_only: bool
    os: Union[System, Sequence[System]]


class OverrideKeys(_SharedKeys, total=False):
    """The keys of an entry of `overrides`."""

    only: Mapping[str, Values]
    python: Union[Text, None]


class JobKeys(_SharedKeys, total=False):
    """The keyword arguments of `@lanes.job`.

    The decorated session is the job's command, so `nox`, `tox`, `run`, `agent`, `assertions` and `judge` are not
    among them.
    """

    name: str
    python: Union[Text, Sequence[Text], None]
    matrix: Mapping[str, Union[Values, Mapping[str, Command], Sequence[Mapping[str, Values]], Mapping[str, Values]]]
    overrides: Union[OverrideKeys, Sequence[OverrideKeys]]
