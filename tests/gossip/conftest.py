from itertools import count

import pytest

from tests.support.gossip import GossipNode


@pytest.fixture
def start(using, tmp_path):
    """Starts a real node. Give `state` to restart one."""
    numbers = count()

    def start(history, *args, state=None, **more):
        return using(GossipNode(state or tmp_path / f"node{next(numbers)}", history, *args, **more))

    return start
