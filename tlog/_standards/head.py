"""A checkpoint whose signatures have been checked."""

from dataclasses import dataclass, field

from tlog._standards.checkpoint import Checkpoint
from tlog._standards.note import Note
from tlog._standards.signing import Signed


@dataclass(frozen=True)
class Head(Checkpoint):
    """Made only by `Policy.open_head`. Two heads are equal if they name the same tree, whoever cosigned them."""

    signed_text: str = field(compare=False, repr=False)
    signatures: tuple[Signed, ...] = field(compare=False, repr=False)
    cosignatures: tuple[Signed, ...] = field(compare=False, repr=False)

    @property
    def note(self) -> bytes:
        """The head with the signature lines that verified, and no others."""
        return Note(self.signed_text, tuple(s.line for s in self.signatures + self.cosignatures)).encode()

    @property
    def bare_note(self) -> bytes:
        """The head with the log's own signatures only: enough to hold the log to it."""
        return Note(self.signed_text, tuple(s.line for s in self.signatures)).encode()
