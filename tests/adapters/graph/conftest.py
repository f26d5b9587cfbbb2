import pytest

from tests.adapters.graph.calls import Caller
from tests.cli.conftest import tlog as cli  # noqa: F401


@pytest.fixture
def call(log):
    return Caller(log)
