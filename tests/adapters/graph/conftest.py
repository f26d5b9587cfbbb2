import pytest

from tests.adapters.graph.calls import Caller


@pytest.fixture
def call(log):
    return Caller(log)
