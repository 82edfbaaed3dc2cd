"""Where the MCP SDK keeps one user's tokens for one server: in the table, encrypted under the stack's KMS key.

The SDK takes a lock in the value before it spends a refresh token. A row's conditional write makes that lock hold
across workers, so a token that rotates is spent once.
"""

import asyncio
import secrets
from base64 import b64decode, b64encode

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from mcp.client.oauth import StoreKey

from turnlane.access.account_fence import require_open
from turnlane.domain.base import SECOND, Json
from turnlane.domain.identity import Principal
from turnlane.domain.sign_ins import TOKEN_KEY_ALIAS
from turnlane.store.kinds.connections import SealedValue
from turnlane.store.rows import Delete, Raced
from turnlane.wiring import Runtime

NONCE_BYTES = 12


class TokenStore:
    """KMS opens a data key only for the user and server that it was made for, and a value opens only under its name."""

    def __init__(self, runtime: Runtime, principal: Principal, server: str) -> None:
        self._runtime = runtime
        self._principal = principal
        self._server = server
        self._ciphers: dict[str, AESGCM] = {}

    async def get(self, key: StoreKey, /) -> str | None:
        return await asyncio.to_thread(lambda: self._open(self._row(str(key))))

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        return await asyncio.to_thread(self._replace, str(key), expected, value, ttl)

    @property
    def _kms_key(self) -> str:
        """The id of the key that the stack's alias names now."""
        runtime, alias = self._runtime, TOKEN_KEY_ALIAS.format(stack=self._runtime.setting("STACK"))
        if alias not in runtime.warm:
            runtime.warm[alias] = runtime.client("kms").describe_key(KeyId=alias)["KeyMetadata"]["KeyId"]
        return str(runtime.warm[alias])

    @property
    def _binding(self) -> Json:
        return {"KeyId": self._kms_key, "EncryptionContext": {"owner": self._principal.owner, "server": self._server}}

    def _row(self, name: str) -> SealedValue | None:
        return SealedValue.find(self._runtime.table, self._principal.owner, self._server, name)

    def _replace(self, name: str, expected: str | None, value: str | None, ttl: int | None) -> bool:
        row = self._row(name)
        if self._open(row) != expected:
            return False
        try:
            if value is not None:
                sealed = self._seal(name, value, ttl).replacing(row)
                self._runtime.commit(sealed, require_open(self._runtime, self._principal))
            elif row:
                self._runtime.commit(Delete(row))
        except Raced:
            return False
        return True

    def _open(self, row: SealedValue | None) -> str | None:
        """What an earlier key of the stack's encrypted is as good as absent, and its user signs in again."""
        if row is None or row.kms_key != self._kms_key or (row.until and row.until <= self._runtime.clock.now()):
            return None
        if row.data_key not in self._ciphers:
            opened = self._runtime.client("kms").decrypt(CiphertextBlob=b64decode(row.data_key), **self._binding)
            self._ciphers[row.data_key] = AESGCM(opened["Plaintext"])
        sealed = b64decode(row.ciphertext)
        return (
            self._ciphers[row.data_key].decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], row.name.encode()).decode()
        )

    def _seal(self, name: str, value: str, ttl: int | None) -> SealedValue:
        """A data key that is open already is used again, so that saving a refreshed token does not depend on KMS."""
        if not self._ciphers:
            made = self._runtime.client("kms").generate_data_key(KeySpec="AES_256", **self._binding)
            self._ciphers[b64encode(made["CiphertextBlob"]).decode()] = AESGCM(made["Plaintext"])
        data_key, nonce = next(iter(self._ciphers)), secrets.token_bytes(NONCE_BYTES)
        sealed = nonce + self._ciphers[data_key].encrypt(nonce, value.encode(), name.encode())
        return SealedValue(
            owner=self._principal.owner,
            server=self._server,
            name=name,
            kms_key=self._kms_key,
            data_key=data_key,
            ciphertext=b64encode(sealed).decode(),
            until=None if ttl is None else self._runtime.clock.now() + ttl * SECOND,
        )
