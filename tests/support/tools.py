"""Programs that some tests need and that a developer may not have."""

import os

import pytest


def missing(message):
    """Skip the test and say why. In CI, where every program is installed, that is a failure."""
    if os.environ.get("CI") == "true":
        pytest.fail(message, pytrace=False)
    pytest.skip(message)
