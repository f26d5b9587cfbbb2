"""What a writer sends: a signed body, its items, and each change's content."""

from typing import NamedTuple

from tlog import _limits
from tlog._errors import BadInput
from tlog._memory import codec
from tlog._memory.content import Content
from tlog._memory.entries import FORMAT, Body, Entry, Reasoned
from tlog._memory.items import Beside, read_items
from tlog._standards import ed25519


class Submission(NamedTuple):
    body: Body
    signature: bytes
    items: tuple[bytes, ...] = ()
    contents: tuple[Content, ...] = ()

    def encode(self) -> bytes:
        return codec.pack((FORMAT, *self))

    def logged(self, index: int, logged_at: int) -> Entry:
        return Entry(index, logged_at, self.body, self.signature)

    @staticmethod
    def parse(data: bytes) -> "Submission":
        form, body, signature, items, contents = codec.array(codec.unpack(data, "the entry"), "an entry to append", 5)
        codec.integer(form, "the format", FORMAT, FORMAT)
        return Submission(
            Body.read(body),
            codec.binary(signature, "the signature", ed25519.SIGNATURE_BYTES),
            read_items(items),
            tuple(map(Content.read, codec.array(contents, "the contents"))),
        )

    def open(self) -> Beside:
        """Check the items against the body, and the contents against the items."""
        beside = Beside.open(self.body, self.items)
        details = self.body.details
        wanted = 1 if isinstance(details, Reasoned) else len(beside.changes)
        if len(self.contents) != wanted or any(content.value is None for content in self.contents):
            raise BadInput("each change needs its salt, opening and value, and so does a reason")
        check_content_size(sum(len(content.opening) + len(content.value or b"") for content in self.contents))
        if isinstance(details, Reasoned):
            self.contents[0].open_reason(details.reason)
        for content, change in zip(self.contents, beside.changes, strict=False):
            content.open(change)
        return beside


def check_content_size(size: int) -> None:
    if size > _limits.WRITE_CONTENT_BYTES:
        raise BadInput(f"the write's values take {size:,} bytes; the limit is 32 MiB", code="too-large")
