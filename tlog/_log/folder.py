"""A log's folder: its database, its private keys, and the policy that it suggests to its clients."""

import secrets
from contextlib import ExitStack
from pathlib import Path

from tlog._errors import BadInput, Unavailable
from tlog._memory import names, rules
from tlog._memory.authority import Authority
from tlog._memory.entries import DEFAULT_SKEW, NONCE_BYTES, Body, Entry, Genesis, Rotate
from tlog._standards.checkpoint import Checkpoint
from tlog._standards.ed25519 import PrivateKey
from tlog._standards.merkle import EMPTY_ROOT
from tlog._standards.signing import Signer, Verifier, sign_note
from tlog._storage.database import Database
from tlog._storage.store import damaged
from tlog._system import clock, files, keyfile


class Folder:
    def __init__(self, path: files.StrPath) -> None:
        self.path = Path(path).expanduser().absolute()
        self.policy = self.path / "policy"
        self._database = self.path / "log.db"
        self._mldsa44 = self.path / "log-mldsa44.key"
        self._unfinished = self.path / "creating"
        self._signers: tuple[list[bytes], list[Signer]] = ([], [])

    def exists(self) -> bool:
        return files.exists(self._database) and not files.exists(self._unfinished)

    def check_exists(self) -> None:
        if not self.exists():
            raise BadInput(f"there is no log in {self.path}: make one with `tlog init`", code="no-log")

    def open_database(self) -> Database:
        self.check_exists()
        database = Database(self._database, "")
        with ExitStack() as on_failure:
            on_failure.callback(database.close)
            with database.read() as store:
                if not isinstance(genesis := store.entry(0).body.details, Genesis):
                    raise damaged("entry 0 is not a genesis")
                database.origin = store.origin = genesis.origin
            on_failure.pop_all()
        return database

    def create(
        self, admin: str, admin_key: PrivateKey, origin: str | None, skew: int = DEFAULT_SKEW, *, mldsa44: bool = False
    ) -> bool:
        """Make the log, under a new key. False if one is there already. After a crash, the next call starts afresh."""
        origin = names.check_origin(f"memory-tlog/{secrets.token_hex(8)}" if origin is None else origin)
        Body.read(
            ("genesis", admin, admin_key.public, 0, bytes(NONCE_BYTES), 0, 0, EMPTY_ROOT, (origin, bytes(32), skew))
        )
        files.make_folder(self.path)
        with files.locked(self.path / "log.lock"), files.explained(f"make a log in {self.path}"):
            if self.exists():
                return False
            ours = [self._database, self.policy, self._mldsa44, self._key_path(0)]
            if not self._unfinished.exists() and (left := [path.name for path in ours if path.exists()]):
                raise BadInput(
                    f"{self.path} has {' and '.join(left)} but no log.db. If a log was here, restore its database: "
                    "an empty log under the same key would be a fork. Otherwise choose another folder"
                )
            files.write(self._unfinished, b"")
            for path in ours:
                path.unlink(missing_ok=True)
            if mldsa44:
                keyfile.load_mldsa44(self._mldsa44, create=True)
            log_key = keyfile.load_ed25519(self._key_path(0), create=True)
            self._write_genesis(admin, admin_key, Genesis(origin, log_key.public, skew))
            self._unfinished.unlink()
            files.sync_folder(self.path)
        return True

    def signers(self, origin: str, authority: Authority) -> list[Signer]:
        """The newest key, and each earlier one whose file is still here: both sign until every policy has caught up."""
        keys, signers = self._signers  # read once: another thread may be working from an older snapshot
        if keys != authority.log_keys:
            signers = []
            for number, public in enumerate(authority.log_keys):
                if files.exists(path := self._key_path(number)) or public == authority.log_keys[-1]:
                    if (key := keyfile.load_ed25519(path)).public != public:
                        raise BadInput(f"{path} is not the key that this log declared")
                    signers.append(Signer.ed25519(origin, key))
            if files.exists(self._mldsa44):
                signers.append(Signer.mldsa44(origin, keyfile.load_mldsa44(self._mldsa44)))
            self._signers = list(authority.log_keys), signers
        return signers

    def prepare_rotation(self, origin: str, authority: Authority) -> tuple[Rotate, Verifier]:
        """Make the next key, and endorse it with the current one. It signs nothing until its entry is in the log."""
        number = len(authority.log_keys)
        new = keyfile.load_ed25519(self._key_path(number), create=True)
        rotate = Rotate.endorse(origin, keyfile.load_ed25519(self._key_path(number - 1)), new.public)
        return rotate, Signer.ed25519(origin, new).verifier

    def retire_old_keys(self, authority: Authority) -> list[Path]:
        old = [path for path in map(self._key_path, range(len(authority.log_keys) - 1)) if files.exists(path)]
        if old and not files.exists(self._key_path(len(authority.log_keys) - 1)):
            raise Unavailable("the log's newest key is missing, so the old ones stay")
        with files.explained("delete the old keys"):
            for path in old:
                path.unlink()
            files.sync_folder(self.path)
        return old

    def _key_path(self, number: int) -> Path:
        return self.path / ("log.key" if number == 0 else f"log-{number + 1}.key")

    def _write_genesis(self, admin: str, key: PrivateKey, genesis: Genesis) -> None:
        now, origin = clock.now(), genesis.origin
        body = Body("genesis", admin, key.public, 0, secrets.token_bytes(NONCE_BYTES), now, 0, EMPTY_ROOT, genesis)
        database = Database(self._database, origin, create=True)
        try:
            with database.write() as store:
                store.append(rules.audit(0, Entry(0, now, body, key.sign(body.message(origin))).leaf(), (), store))
                signers = self.signers(origin, store.authority)
                head = sign_note(Checkpoint(origin, 1, store.root(1)).text(), signers, clock.seconds())
                store.set_head(1, head.encode())
        finally:
            database.close()
        files.write(self.policy, ("".join(f"log {signer.verifier}\n" for signer in signers) + "quorum none\n").encode())
