import os
import sys

import pytest

from lanes.injected.syscall_observer import Observer, Unobservable
from lanes.system.inherited_variables import NO_OBSERVER
from tests.cache.support import make_environment


@pytest.fixture(scope="session")
def bare_path(tmp_path_factory):
    """A PATH whose Python has no packages, which spares each project the reading of the tests' own environment."""
    folder = tmp_path_factory.mktemp("bare")
    make_environment(folder)
    return f"{folder}/bin:{os.defpath}"


@pytest.fixture
def bare(project, bare_path):
    """A project whose commands get that PATH."""
    start = project.start
    project.start = lambda *args, env=None, **options: start(*args, env={"PATH": bare_path, **(env or {})}, **options)
    return project


@pytest.fixture
def unobserved(bare):
    """Turns the observer off, so that every key covers the whole repository."""
    start = bare.start
    bare.start = lambda *args, env=None, **options: start(*args, env={NO_OBSERVER: "1", **(env or {})}, **options)


@pytest.fixture(scope="session")
def observable(tmp_path_factory):
    """Skips the test where system calls cannot be observed."""
    if sys.platform != "linux":
        pytest.skip("only Linux has the observer")
    try:
        Observer.start(str(tmp_path_factory.mktemp("observer"))).close()
    except Unobservable as error:
        pytest.skip(str(error))
