"""What a PostgreSQL server must promise before a head is signed on it."""

from tlog._storage.postgresql.dialect import Session

# `set_config` holds the value for this transaction, so that a reload cannot weaken its commit after the check.
_SETTINGS = """SELECT current_setting('fsync'), current_setting('full_page_writes'),
    set_config('synchronous_commit', current_setting('synchronous_commit'), true),
    current_setting('synchronous_standby_names'), current_setting('server_encoding'),
    (SELECT min(relname::text) FROM pg_class
        WHERE relnamespace = to_regnamespace('tlog') AND relkind = 'r' AND relpersistence <> 'p')"""


def fault(db: Session) -> str | None:
    """Why a commit could be lost here, and the cure. A lost signed head is a fork."""
    fsync, full_pages, commit, standbys, encoding, unlogged = db.execute(_SETTINGS).get
    if fsync != "on":
        return "has fsync = off, which can lose a commit: turn it on"
    if full_pages != "on":
        return "has full_page_writes = off, which can lose a commit: turn it on"
    if commit == "off" or (standbys and commit not in ("on", "remote_apply")):
        return f"has synchronous_commit = {commit}, which can lose a commit: set it to on"
    if unlogged:
        return f"has an unlogged table, which a crash empties: run ALTER TABLE tlog.{unlogged} SET LOGGED"
    if encoding != "UTF8":
        return f"has the encoding {encoding}, which cannot hold every key: make the database with ENCODING 'UTF8'"
    return None
