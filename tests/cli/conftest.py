import pytest


@pytest.fixture
def tlog(cli):
    return cli


@pytest.fixture
def log(tlog, tmp_path, monkeypatch):
    """A log in `memory`, the default of every command, with the writers `planner` and `scraper`."""
    tlog("init", "memory", "--origin", "test.example/memory")
    monkeypatch.setenv("TLOG_LOG", "memory")
    for name in ("planner", "scraper"):
        tlog("grant", name, tlog("keygen", name).out.strip(), "--role", "read", "write")
    return tmp_path / "memory"
