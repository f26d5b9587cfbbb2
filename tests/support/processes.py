"""Running the project's commands as real processes."""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BIN = Path(sys.executable).parent


def _launch(program, args, env):
    command = [str(BIN / program), *map(str, args)]
    return {"args": command, "env": os.environ | {name: str(value) for name, value in (env or {}).items()}}


def run(program, *args, env=None, stdin=b"", cwd=None, code=0):
    """Run a command to its end, and check its exit code. The result has `out`, `err` and `json()`."""
    done = subprocess.run(**_launch(program, args, env), input=stdin, cwd=cwd, capture_output=True, timeout=100)
    done.out, done.err = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    done.json = lambda: json.loads(done.stdout)
    assert "Traceback" not in done.err, done.err
    assert code is None or done.returncode == code, f"exit {done.returncode}\n{done.out}\n{done.err}"
    return done


class Server:
    """A command that prints `listening on URL`. Use it in a `with` block."""

    def __init__(self, program, *args, env=None, listen="127.0.0.1:0"):
        self._errors = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - closed in __exit__
        launch = _launch(program, [*args, "--listen", listen], env)
        self.process = subprocess.Popen(**launch, stdout=subprocess.PIPE, stderr=self._errors, bufsize=0)
        line = self.process.stdout.readline() if select.select([self.process.stdout], [], [], 60)[0] else b""
        if not line.startswith(b"listening on "):
            self.kill()
            raise AssertionError(f"{program} did not start: {line!r}\n{self.err}")
        self.url = line.split()[2].decode()
        self.address = self.url.partition("://")[2]

    @property
    def err(self):
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace")

    def stop(self):
        """SIGTERM. Returns the exit code."""
        self.process.terminate()
        try:
            return self.process.wait(20)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.stop()
        errors = self.err
        self._errors.close()
        self.process.stdout.close()
        if failure[0]:
            print(errors)
        else:
            assert "Traceback" not in errors, errors


def eventually(probe, seconds=40):
    """Poll until `probe` returns something true, and return that. The bound is on patience, not on speed."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result
