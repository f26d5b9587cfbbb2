import pytest


@pytest.fixture
def notes(tmp_path, log, monkeypatch):
    """An empty folder. Commands write to `log` as its writer."""
    monkeypatch.setenv("TLOG_LOG", str(tmp_path / "log"))
    monkeypatch.setenv("TLOG_WRITER", log.writer)
    (tmp_path / "notes").mkdir()
    return tmp_path / "notes"
