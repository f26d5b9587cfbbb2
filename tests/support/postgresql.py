"""A PostgreSQL cluster of the tests' own: in a temporary folder, on loopback, and never as root."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg

from tests.support import scratch
from tests.support.processes import eventually


def find_programs():
    """The folder that has initdb and postgres, or None. Debian keeps them off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    found = debian[-1] if debian else shutil.which("initdb")
    return found and Path(found).resolve().parent


class Cluster:
    """The role `tlog` is no superuser. It owns the database `tlog`, whose collation is not byte order.

    With `primary`, this is a standby of that cluster which gets nothing after its first copy.
    """

    def __init__(self, programs, primary=None):
        self.programs, self.password = programs, primary.password if primary else secrets.token_hex(12)
        self.folder = Path(tempfile.mkdtemp(prefix="tlog-postgresql-", dir=scratch.root()))
        self.data, self.process, self._owner = self.folder / "data", None, {}
        if os.getuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address, self._primary = self.address_of("tlog", "tlog"), primary

    def address_of(self, user, database):
        return f"postgresql://{user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def __enter__(self):
        try:
            self._copy(self._primary) if self._primary else self._make()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *failure):
        self.crash()
        shutil.rmtree(self.folder)

    def start(self):
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        settings |= {"shared_buffers": "16MB", "autovacuum": "off"}
        command = [self.programs / "postgres", "-D", self.data, *(f"--{k}={v}" for k, v in settings.items())]
        with (self.folder / "output").open("ab") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, cwd=self.folder, **self._owner)

        def ready():
            assert self.process.poll() is None, (self.folder / "output").read_text()
            with suppress(psycopg.OperationalError):
                return self.sql("SELECT 1", database="postgres")

        eventually(ready)

    def crash(self):
        """An immediate shutdown writes nothing, and the next start recovers as after a crash."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def connect(self, database="tlog"):
        """As the superuser."""
        return psycopg.connect(self.address_of("postgres", database), autocommit=True, options="-c search_path=tlog")

    def sql(self, *statements, database="tlog"):
        """The rows of the last statement."""
        with self.connect(database) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def configure(self, name, value=None):
        """Change a setting under the open connections. With no value, put it back."""
        ((before,),) = self.sql("SELECT pg_conf_load_time()")
        change = f"ALTER SYSTEM RESET {name}" if value is None else f"ALTER SYSTEM SET {name} = '{value}'"
        self.sql(change, "SELECT pg_reload_conf()")
        eventually(lambda: self.sql("SELECT pg_conf_load_time()") != [(before,)])

    def disconnect(self):
        self.sql("SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = 'tlog'")

    def _run(self, program, *args):
        done = subprocess.run([self.programs / program, *args], cwd=self.folder, capture_output=True, **self._owner)
        assert done.returncode == 0, done.stderr.decode()

    def _make(self):
        (secret := self.folder / "password").write_text(self.password)
        secret.chmod(0o644)
        locale = "--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-US"
        access = "--username=postgres", "--auth=md5", f"--pwfile={secret}"
        self._run("initdb", "-D", self.data, "--no-sync", "--wal-segsize=1", *locale, *access)
        self.start()
        role = f"CREATE ROLE tlog LOGIN PASSWORD '{self.password}'"
        self.sql(role, "CREATE DATABASE tlog OWNER tlog", database="postgres")

    def _copy(self, primary):
        source = primary.address_of("postgres", "postgres")
        self._run("pg_basebackup", "-d", source, "-D", self.data, "--checkpoint=fast", "--no-sync", "--no-manifest")
        (self.data / "standby.signal").touch()
        self.start()
