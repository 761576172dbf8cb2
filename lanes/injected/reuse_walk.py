"""Hides from a trace the searches with which pytest starts.

The search for test files looks at every file, so every test would depend on every file. It is repeated in each run, and
its outcome is compared instead. The project's own code that runs during the search stays in the trace.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from inspect import isgeneratorfunction
from typing import Any

import pytest

from .reuse_trace import Tracer

_SEARCH_HOOKS = (
    "pytest_collect_directory",
    "pytest_collect_file",
    "pytest_ignore_collect",
    "pytest_pycollect_makemodule",
)


@contextmanager
def search_hidden(tracer: Tracer, plugins: pytest.PytestPluginManager) -> Iterator[None]:
    """Pause the trace, except while a conftest.py is imported or a hook of the project runs."""
    import_conftest = plugins._importconftest
    traced_hooks: set[object] = set()

    def traced(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def wrapper(*arguments: Any, **options: Any) -> Any:
            with tracer.observer.resumed():
                return function(*arguments, **options)

        return wrapper

    def trace_new_hooks() -> None:
        for name in _SEARCH_HOOKS:
            for hook in getattr(plugins.hook, name).get_hookimpls() if hasattr(plugins.hook, name) else ():
                if hook not in traced_hooks and tracer.project_files.defines(hook.function):
                    traced_hooks.add(hook)
                    if isgeneratorfunction(hook.function):  # A hook wrapper runs after its call has returned.
                        stack.enter_context(tracer.observer.resumed())
                    else:
                        patch.setattr(hook, "function", traced(hook.function))

    def import_traced(path: Any, *others: Any, **options: Any) -> Any:
        if plugins.has_plugin(str(path)):
            return import_conftest(path, *others, **options)
        module = traced(import_conftest)(path, *others, **options)
        trace_new_hooks()
        return module

    with pytest.MonkeyPatch.context() as patch, tracer.observer.paused(), ExitStack() as stack:
        patch.setattr(plugins, "_importconftest", import_traced)
        trace_new_hooks()
        yield


@contextmanager
def first_search_hidden(tracer: Tracer, plugins: pytest.PytestPluginManager) -> Iterator[None]:
    """Hide the search for the first conftest.py files, for which pytest lists the folder that it starts in."""
    load_conftests = plugins._set_initial_conftests

    def load_hidden(*arguments: Any, **options: Any) -> None:
        with search_hidden(tracer, plugins):
            load_conftests(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plugins, "_set_initial_conftests", load_hidden)
        yield


@contextmanager
def erasing_hidden(tracer: Tracer, config: pytest.Config) -> Iterator[None]:
    """Hide that pytest-cov lists the folder of coverage.py's data file, to erase the data of earlier runs."""
    with pytest.MonkeyPatch.context() as patch:
        if getattr(config.known_args_namespace, "cov_source", None):
            from coverage import Coverage

            erase = Coverage.erase

            def erase_hidden(measurement: Coverage) -> None:
                with tracer.observer.paused():
                    erase(measurement)

            patch.setattr(Coverage, "erase", erase_hidden)
        yield
