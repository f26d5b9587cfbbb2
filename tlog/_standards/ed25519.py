"""Ed25519 through libsodium alone, so that every part agrees on which signatures are valid."""

import secrets

from nacl import bindings
from nacl.exceptions import BadSignatureError

PUBLIC_KEY_BYTES = 32
SIGNATURE_BYTES = 64


class PrivateKey:
    def __init__(self, seed: bytes) -> None:
        self.seed = seed
        self.public, self._expanded = bindings.crypto_sign_seed_keypair(seed)

    @classmethod
    def generate(cls) -> "PrivateKey":
        return cls(secrets.token_bytes(32))

    def sign(self, message: bytes) -> bytes:
        return bindings.crypto_sign(message, self._expanded)[:SIGNATURE_BYTES]


def verifies(public_key: bytes, message: bytes, signature: bytes) -> bool:
    if len(public_key) != PUBLIC_KEY_BYTES or len(signature) != SIGNATURE_BYTES:
        return False
    try:
        bindings.crypto_sign_open(signature + message, public_key)
    except BadSignatureError:
        return False
    return True
