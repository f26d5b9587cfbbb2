"""The witness's keys and name, kept in its state folder."""

from hashlib import sha256
from pathlib import Path

from tlog._errors import BadInput
from tlog._standards.note import check_key_name
from tlog._standards.signing import Algorithm, Signer
from tlog._system import files, keyfile

_NAME_BYTES = 255  # what an ML-DSA-44 cosignature can hold


def load_signers(state: Path, name: str | None, *, add_mldsa44: bool = False) -> list[Signer]:
    """The Ed25519 key, made on first use, and the ML-DSA-44 key if one has been asked for."""
    if name is not None and len(check_key_name(name).encode()) > _NAME_BYTES:
        raise BadInput(f"--name has at most {_NAME_BYTES} bytes")
    files.make_folder(state)
    key = keyfile.load_ed25519(state / "ed25519.key", create=True)
    name = _settle_name(state / "name", name, f"tlog-gossip/{sha256(key.public).hexdigest()[:12]}")
    signers = [Signer.ed25519(name, key, Algorithm.ED25519_COSIGNATURE)]
    if add_mldsa44 or (state / "ml-dsa-44.key").exists():
        signers.append(Signer.mldsa44(name, keyfile.load_mldsa44(state / "ml-dsa-44.key", create=True)))
    return signers


def _settle_name(path: Path, wanted: str | None, default: str) -> str:
    """The name is part of the verifier key that others have put in their policies, so the first one stays."""
    if not path.exists():
        files.write(path, f"{wanted or default}\n".encode(), replace=False)
    name = check_key_name(files.repair(files.read(path, 4 * _NAME_BYTES)).decode(errors="replace").strip())
    if wanted not in (None, name):
        raise BadInput(f"this witness is already named {name}, and its verifier key depends on that")
    return name
