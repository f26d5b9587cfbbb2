import os

import pytest

import tlog
from tests.adapters.folders.disk import contents, fill, forget
from tests.adapters.outage import logged, now
from tlog.adapters._folder import checkout
from tlog.adapters._folder.mirror import Mirror
from tlog.adapters.folder import wrap

FIRST = {"a": b"1", "deep/b": b"2"}


@pytest.fixture
def first(cli, log, notes):
    """When the folder held FIRST. It has changed since, and that is recorded."""
    fill(notes, FIRST)
    cli("record", notes)
    at = now(log)
    (notes / "deep/b").unlink()
    (notes / "deep").rmdir()
    fill(notes, {"a": "9", "new/c": "3"})
    cli("record", notes)
    return at


def test_it_moves_between_recorded_states_and_leaves_the_log_alone(cli, log, notes, first):
    latest, size = contents(notes), log.head().size
    (notes / "a").chmod(0o750)
    done = cli("checkout", "--at", first, notes)
    assert done.rows == [["changed", "notes/a"], ["added", "notes/deep/b"], ["removed", "notes/new/c"]]
    assert (contents(notes), (notes / "new").exists(), (notes / "a").stat().st_mode & 0o777) == (FIRST, False, 0o750)
    cli("checkout", "--at", "now", notes)
    assert (contents(notes), log.head().size) == (latest, size)


def test_unrecorded_work_is_destroyed_only_when_told_to(cli, notes, first):
    fill(notes, {"a": "an edit", "draft": "new"})
    before = contents(notes)
    refusal = cli("checkout", "--at", first, notes, code=1)
    assert refusal.err.startswith("unrecorded\tnotes/a\nunrecorded\tnotes/draft\n")
    assert cli("checkout", "--at", first, notes, "--json", code=1).json()["error"] == "unrecorded"
    assert contents(notes) == before
    cli("checkout", "--at", first, notes, "--yes")
    assert contents(notes) == FIRST


def test_a_rollback_keeps_unrecorded_work_in_history(cli, log, notes, first):
    fill(notes, {"a": "an edit"})
    cli("checkout", "--at", first, notes, "--record")
    assert (contents(notes), logged(log, "notes")) == (FIRST, {"a": "1", "deep/b": "2"})
    history = log.history("notes/a")
    assert [version.value for version in history] == ["1", "9", "an edit", "1"]
    assert (history[-1].activity, history[-1].derived_from) == (f"rollback to {first}", (history[0].ref,))


def test_a_file_edited_after_the_plan_is_left(log, notes, first):
    mirror = Mirror(notes, log)
    plan = checkout.plan(mirror, checkout.past(mirror, first, None))
    fill(notes, {"a": "just now", "deep/b": "just now", "new/c": "just now"})
    assert {one.kind for one in checkout.carry_out(mirror, plan)} == {"unread"}
    assert set(contents(notes).values()) == {b"just now"}


def test_hostile_keys_write_nothing_outside_the_folder(cli, log, notes, tmp_path):
    hostile = ["%2E%2E/escaped", "a%2F..%2F..%2Fescaped", "%/tmp", "%2E/x", "nul%00", "x" * 300, "%ED%A0%80", "100%"]
    hostile += ["%ED%B3%83%ED%B2%A9", "d/" * 200 + "x", ".git/hooks/pre-commit", "sub/.GIT/config", ".g\u200cit./x"]
    for key in (*hostile, "good"):
        log.put(f"notes/{key}", "x")
    log.put(f"notes/%%{'0' * 64}", "x", metadata={"name": "notes/../escaped"})
    log.put("notes", "x")
    before = set(tmp_path.iterdir())
    done = cli("checkout", "--at", "now", notes)
    assert [path.name for path in notes.rglob("*")] == ["good"]
    assert set(tmp_path.iterdir()) == before
    assert done.err.count("it is not a path inside the folder") == 12


def test_keys_cannot_reach_the_log_or_the_home_inside_the_folder(cli, log, notes, tmp_path):
    policy = (tmp_path / "log/policy").read_bytes()
    for key in ("log/policy", "home/keys/mallory.key", "home"):
        log.put(f"all/{key}", "x")
    assert cli("checkout", "--at", "now", "--prefix", "all", "--yes", tmp_path).out == ""
    assert (tmp_path / "log/policy").read_bytes() == policy
    assert not (tmp_path / "home/keys/mallory.key").exists()


@pytest.mark.parametrize("planted", ["before", "after"])
def test_planted_links_lead_nowhere(log, notes, tmp_path, first, planted):
    outside = tmp_path / "outside"
    fill(outside, {"a": "9", "b": "theirs", "c": "3"})
    mirror = Mirror(notes, log)

    def plant():
        (notes / "a").unlink()
        (notes / "a").symlink_to(outside / "a")
        (notes / "deep").symlink_to(outside)
        (notes / "new").rename(tmp_path / "away")
        (notes / "new").symlink_to(outside)

    if planted == "before":
        plant()
    plan = checkout.plan(mirror, checkout.past(mirror, first, None))
    if planted == "after":
        plant()
    checkout.carry_out(mirror, plan)
    assert contents(outside) == {"a": b"9", "b": b"theirs", "c": b"3"}
    assert (plan.unrecorded, contents(notes)) == (({("a",), ("deep",)}, FIRST) if planted == "before" else (set(), {}))


def test_a_hard_link_is_replaced_and_not_written_through(cli, notes, tmp_path, first):
    os.link(notes / "a", tmp_path / "twin")
    cli("checkout", "--at", first, notes)
    assert ((notes / "a").read_text(), (tmp_path / "twin").read_text()) == ("1", "9")


def test_a_key_that_is_both_a_file_and_a_folder_is_reported(cli, log, notes):
    log.put("notes/x", "1")
    log.put("notes/x/y", "2")
    done = cli("checkout", "--at", "now", notes, code=1)
    assert [row[:2] for row in done.rows] == [["added", "notes/x"], ["unread", "notes/x/y"]]


def test_a_conflict_is_not_guessed_at(cli, log, notes, tmp_path, first):
    with tlog.open(tmp_path / "log", "scraper") as scraper:
        scraper.put("notes/a", "8")
    at = now(log)
    fill(notes, {"a": "settled"})
    with pytest.raises(tlog.Conflict, match="by scraper"):
        wrap(notes, log).rollback(at)
    assert cli("checkout", "--at", at, notes, code=1).rows[0][:2] == ["conflict", "notes/a"]
    assert (notes / "a").read_text() == "settled"


@pytest.mark.parametrize("how", ["hide", "erase"])
def test_an_old_version_that_was_forgotten_later_stays_so(cli, log, notes, tmp_path, first, how):
    forget(tmp_path / "log", how, version=log.history("notes/a")[0].ref)
    assert cli("checkout", "--at", first, notes, code=1).rows[0][:2] == ["forgotten", "notes/a"]
    assert (notes / "a").read_text() == "9"


def test_a_wrong_prefix_or_time_changes_nothing(cli, notes, tmp_path, first):
    before = contents(notes)
    assert "right prefix" in cli("checkout", "--at", first, "--prefix", "typo", "--yes", notes, code=1).err
    assert "right prefix" in cli("checkout", "--at", first, "--prefix", "typo", "--record", notes, code=1).err
    assert "right prefix" in cli("checkout", "--at", first, tmp_path / "copy", code=1).err
    assert "name the time" in cli("checkout", notes, code=2).err
    assert "not a time" in cli("checkout", "--at", "soon", notes, code=2).err
    cli("checkout", "--at", "", notes, code=2)
    assert contents(notes) == before
    assert not (tmp_path / "copy").exists()
