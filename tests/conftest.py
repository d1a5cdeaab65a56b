import gc
import signal

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# As in the commands. With torch loaded, each full collection takes a third of a second.
gc.set_threshold(100_000)
# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has its own keys, cache and working folder."""
    monkeypatch.setenv("ASTRAL_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def twins(tmp_path_factory):
    from tests.support.twins import Twins

    return Twins(tmp_path_factory.mktemp("twins"))
