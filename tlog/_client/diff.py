"""What changed between two moments, by key and by line."""

import difflib
import json
import re
from dataclasses import dataclass, replace

from tlog._client.reading import Moment, Reading
from tlog._memory import wire
from tlog._memory.names import Ref
from tlog._memory.query import Query
from tlog._memory.versions import Version


@dataclass(frozen=True, kw_only=True)
class Difference:
    """A key whose live versions differ. `change` is added, removed or changed."""

    key: str
    change: str
    before: tuple[Version, ...]
    after: tuple[Version, ...]

    @property
    def lines(self) -> list[str]:
        """The hunks of a unified diff, without line ends."""
        return list(difflib.unified_diff(_shown(self.before), _shown(self.after), lineterm=""))[2:]


def text_lines(version: Version) -> list[str] | None:
    """The value's lines, each with its newline; JSON is laid out one member to a line. None if it is not text."""
    if version.data is None:
        return None
    value = version.value
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError:
            return None
    elif not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False, indent=2) + "\n"
    return re.findall(r"[^\n]*\n|[^\n]+", value)


def diff(reading: Reading, prefixes: tuple[str, ...], start: Moment, end: Moment) -> list[Difference]:
    """Both listings come without values; only the versions that differ are fetched whole."""
    sides: list[dict[str, tuple[Version, ...]]] = []
    for moment in (start, end):
        pages = reading.pages(Query("prefix", prefixes=prefixes), moment, wire.NOTHING)
        sides.append({memory.key: memory.versions for page in pages for memory in page.memories()})

    def whole(version: Version) -> Version:
        if reading.mirror:
            return version
        full = reading.version(Ref.parse(version.ref), (version.key,))
        return replace(full, valid_to=version.valid_to, retracted_by=version.retracted_by)

    differences = []
    for key in sorted(sides[0].keys() | sides[1].keys()):
        before, after = (side.get(key, ()) for side in sides)
        if [version.ref for version in before] != [version.ref for version in after]:
            change = "changed" if before and after else "added" if after else "removed"
            differences.append(
                Difference(key=key, change=change, before=tuple(map(whole, before)), after=tuple(map(whole, after)))
            )
    return differences


def _shown(versions: tuple[Version, ...]) -> list[str]:
    shown = []
    for version in versions:
        if len(versions) > 1:
            shown.append(f"<<< {version.ref} by {version.writer}")
        if (lines := text_lines(version)) is not None:
            shown += [line.removesuffix("\n") for line in lines]
        elif version.data is not None:
            shown.append(f"({len(version.data):,} bytes, SHA-256 {version.sha256})")
        else:
            shown.append("(value not shown)" if version.status == "live" else f"({version.status})")
    return shown
