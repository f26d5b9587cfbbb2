"""Running `tlog` in the test's own process, where the process is not the point."""

import logging
import sys

import pytest

from tests.support.processes import Finished
from tlog._cli.main import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capfdbinary):
    """Runs the command's own `main` in the test's folder, checks its exit code, and returns a `Finished`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", list(logging.root.handlers))

    def run(*args, code=0):
        monkeypatch.setattr(sys, "argv", ["tlog", *map(str, args)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Finished(stop.value.code, *capfdbinary.readouterr()).check(code)

    return run
