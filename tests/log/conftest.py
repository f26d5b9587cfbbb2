import pytest

from tests.support.forge import Forge


@pytest.fixture
def forge(tmp_path, using):
    return using(Forge(tmp_path / "log")).populate()
