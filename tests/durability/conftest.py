import json
import sys
from types import SimpleNamespace

import pytest

from tests.support.forge import Forge
from tlog._cli import main
from tlog._client.home import Home
from tlog._service import command


@pytest.fixture
def forge(tmp_path, using):
    """A log of 6 entries, whose admin's key is in TLOG_HOME."""
    return using(Forge(tmp_path / "log", admin_key=Home().key("admin", create=True))).populate()


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Runs `tlog` in this process, and checks its exit code. The result has `text` and `json()`."""
    monkeypatch.chdir(tmp_path)

    def run(*args, code=0):
        monkeypatch.setattr(sys, "argv", ["tlog", *map(str, args)])
        exited = command._run(main.tlog)
        sys.stdout.flush()
        out, err = capfd.readouterr()
        assert exited == code, out + err
        return SimpleNamespace(text=out + err, json=lambda: json.loads(out))

    return run


@pytest.fixture
def move_home(tmp_path, monkeypatch, home):
    """Moves the test to a new machine, which has the writers' keys and remembers nothing."""

    def move(name="new-machine"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "keys").symlink_to(home / "keys")
        monkeypatch.setenv("TLOG_HOME", str(tmp_path / name))
        return tmp_path / name

    return move
