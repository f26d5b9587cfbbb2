"""A pseudo-terminal, and a person at it."""

import os
import pty
import re
import select
import termios

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Terminal:
    """Give `device` to a process as its streams, then call `release`, so that the output ends with that process."""

    def __init__(self):
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (50, 120))
        self.device, self._shown = os.fdopen(theirs, "r+b", 0), b""

    @property
    def raw(self):
        return self._shown.decode(errors="replace")

    @property
    def text(self):
        """All that was ever shown, without colours and movements."""
        return _ESCAPE.sub("", self.raw)

    @property
    def screen(self):
        """The lines that are left, once those that were wiped are gone."""
        lines, row = [""], 0
        for piece in re.split(f"({_ESCAPE.pattern}|\n|\r)", self.raw):
            if piece == "\n":
                row += 1
                lines += [""] * (row == len(lines))
            elif piece == "\x1b[1A":
                row -= 1
            elif piece == "\x1b[2K":
                lines[row] = ""
            elif not piece.startswith(("\x1b", "\r")):
                lines[row] += piece
        return [line for line in lines if line]

    def release(self):
        self.device.close()

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def await_text(self, wanted):
        while wanted not in self.text:
            assert self._read(), f"{wanted!r} was never shown:\n{self.text}"

    def await_end(self):
        while self._read():
            pass

    def _read(self):
        assert select.select([self._ours], [], [], 40)[0], f"nothing more is shown:\n{self.text}"
        try:
            data = os.read(self._ours, 65_536)
        except OSError:  # how Linux says that the other side has closed
            return False
        self._shown += data
        return bool(data)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.release()
        os.close(self._ours)
