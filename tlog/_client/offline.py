"""Checking a file with nothing but a policy: no log, no network, no memory of earlier heads."""

import os

from tlog._client.secret import read_secret
from tlog._errors import BadInput, VerificationFailed
from tlog._memory import certificate, evidence, names, violation
from tlog._memory import judge as judging
from tlog._memory.content import encode_value
from tlog._memory.receipt import open_receipt
from tlog._memory.verified import Verified, bind, of_certificate, of_evidence, of_receipt
from tlog._standards import proof
from tlog._system import files


def verify(
    path: files.StrPath,
    *,
    policy: files.StrPath,
    key: str | None = None,
    content: object = None,
    secret: files.StrPath | None = None,
) -> Verified:
    """Check a receipt, an evidence file or an erasure certificate. Returns what it proves, or raises.

    With `key`, the file must be about that key. With `content` (a value, or a `Path` to its bytes), the file must
    prove that very value. With the team's `secret`, private names and values are opened.
    """
    trusted, data = files.read_policy(policy), _read(path)
    team = read_secret(secret) if secret else None
    if data.startswith(judging.HEADERS):
        raise VerificationFailed(f"{path} accuses a log, and is no proof of a write: check it with `tlog judge`")
    if data.startswith(proof.HEADER):
        proved = of_receipt(open_receipt(data, trusted, team))
    elif data.startswith(evidence.HEADER):
        proved = of_evidence(evidence.open_evidence(data, trusted, team))
    elif data.startswith(certificate.HEADER):
        proved = of_certificate(certificate.open_certificate(data, trusted, team))
    else:
        raise VerificationFailed(f"{path} is neither a receipt nor an evidence file, or it is damaged")
    if isinstance(content, os.PathLike):
        content = files.read(content)
    return bind(
        proved,
        key if key is None else names.check_key(key),
        None if content is None else encode_value(content)[0],
        team,
    )


def judge(path: files.StrPath, *, policy: files.StrPath) -> judging.Verdict:
    """Check evidence that a log misbehaved. Raises VerificationFailed if it proves nothing."""
    return judging.judge(_read(path), files.read_policy(policy))


def _read(path: files.StrPath) -> bytes:
    """The text formats are taken as editors save them; the binary ones must be exact."""
    if not (data := files.read(path)):
        raise BadInput(f"{path} is empty")
    return data if data.startswith((evidence.HEADER, certificate.HEADER, violation.HEADER)) else files.repair_note(data)
