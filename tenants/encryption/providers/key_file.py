"""A tenant gives only a file's name. The folder is its own, and the operator decides what is in it."""

import os
import stat
from base64 import b64decode, b64encode
from contextlib import suppress

from django.conf import settings

from tenants.encryption.providers.base import Provider, Refused, Unreachable
from tenants.encryption.sealing import KEY_BYTES, KeyUnavailable, seal, unseal

_MAX_FILE_BYTES = 1024


class KeyFile(Provider):
    label = "Key file"

    def encrypt(self, key: bytes) -> str:
        return b64encode(seal(self._read(), key, "wrapping", self.tenant_id)).decode()

    def decrypt(self, ciphertext: str) -> bytes:
        try:
            return unseal([self._read()], b64decode(ciphertext), "wrapping", self.tenant_id)
        except KeyUnavailable:
            raise Refused(f"The file {self.place['key']} now holds another key.") from None

    def _read(self) -> bytes:
        name, folder = self.place["key"], settings.SPACE_KEY_FILES_DIR / str(self.tenant_id)
        try:
            handle = os.open(folder / name, os.O_RDONLY | os.O_NONBLOCK)
            try:
                raw = os.read(handle, _MAX_FILE_BYTES) if stat.S_ISREG(os.fstat(handle).st_mode) else b""
            finally:
                os.close(handle)
        except FileNotFoundError:
            if os.path.isdir(folder):
                raise Refused(f"This tenant's folder of key files has no file {name}.") from None
            raise Unreachable("This tenant's folder of key files is not on the server.") from None
        except OSError as error:
            raise Unreachable(f"The file {name} can't be read: {error.strerror}.") from None
        for decode in (bytes.fromhex, b64decode):
            with suppress(ValueError):
                if len(key := decode(raw.decode().strip())) == KEY_BYTES:
                    return key
        if len(raw) != KEY_BYTES:
            raise Refused(f"The file {name} must hold {KEY_BYTES} random bytes: raw, as hex or as base64.")
        return raw
