"""Who may do what, replayed from genesis, grant, revoke, upgrade and rotate entries."""

from collections import defaultdict

from tlog._memory.entries import FORMAT, Entry, Genesis, Grant, Revoke, Rotate, Upgrade


class Authority:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.grants: dict[int, Grant] = {}
        self.revoked: dict[int, int] = {}  # a grant's index -> the index of the revoke that ended it
        self.format = FORMAT
        self.log_keys: list[bytes] = []  # oldest first
        self._by_key: dict[bytes, list[int]] = defaultdict(list)

    def apply(self, entry: Entry) -> None:
        """Entries come in order. Kinds that do not bear on authority are passed over."""
        details = entry.body.details
        if grant := entry.body.granted():
            self.grants[entry.place] = grant
            self._by_key[grant.public_key].append(entry.place)
            if isinstance(details, Genesis):
                self.log_keys.append(details.log_key)
        elif isinstance(details, Revoke):
            for index in details.grants:
                self.revoked.setdefault(index, entry.place)
        elif isinstance(details, Upgrade):
            self.format = max(self.format, details.format)
        elif isinstance(details, Rotate):
            self.log_keys.append(details.new_key)
        else:
            return
        self.entries.append(entry)

    def ever_granted(self, public_key: bytes) -> list[int]:
        return self._by_key.get(public_key, [])

    def held_by(self, public_key: bytes) -> dict[int, Grant]:
        """A key's grants that are still in force."""
        return {index: self.grants[index] for index in self.ever_granted(public_key) if index not in self.revoked}
