import json
import logging
import sys
from types import SimpleNamespace

import pytest

from tlog._cli.main import main


@pytest.fixture
def tlog(tmp_path, monkeypatch, capfdbinary):
    """Runs the command's own `main` in this process, which spares each call Python's start-up."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", list(logging.root.handlers))

    def run(*args, code=0):
        monkeypatch.setattr(sys, "argv", ["tlog", *map(str, args)])
        with pytest.raises(SystemExit) as stop:
            main()
        stdout, stderr = capfdbinary.readouterr()
        assert stop.value.code == code, (stdout, stderr)
        out = stdout.decode(errors="replace")
        rows = [line.split("\t") for line in out.splitlines()]
        return SimpleNamespace(stdout=stdout, out=out, err=stderr.decode(), rows=rows, json=lambda: json.loads(stdout))

    return run


@pytest.fixture
def log(tlog, tmp_path, monkeypatch):
    """A log in `memory`, the default of every command, with the writers `planner` and `scraper`."""
    tlog("init", "memory", "--origin", "test.example/memory")
    monkeypatch.setenv("TLOG_LOG", "memory")
    for name in ("planner", "scraper"):
        tlog("grant", name, tlog("keygen", name).out.strip(), "--role", "read", "write")
    return tmp_path / "memory"
