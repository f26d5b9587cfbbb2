from contextlib import ExitStack

import pytest

from tests.support.forge import Forge


@pytest.fixture
def using():
    """Enters a context manager until the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def forge(tmp_path, using):
    return using(Forge(tmp_path / "log")).populate()
