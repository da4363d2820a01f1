"""botocore only signs. Its clients would look for this machine's own identity, and dial by themselves."""

import json
from base64 import b64encode
from typing import Any

from tenants.encryption.providers.base import Provider, Refused, SignedOut, Unreachable

_REFUSALS = {
    "AccessDeniedException",
    "DisabledException",
    "ExpiredTokenException",
    "IncorrectKeyException",
    "InvalidCiphertextException",
    "InvalidClientTokenId",
    "InvalidKeyUsageException",
    "InvalidSignatureException",
    "KMSInvalidStateException",
    "NotFoundException",
    "UnrecognizedClientException",
}
# These come as InvalidSignatureException, and speak of this machine's clock.
_CLOCK_SKEW = ("Signature expired", "Signature not yet current")


class AwsKms(Provider):
    label = "AWS KMS"

    def encrypt(self, key: bytes) -> str:
        reply = self._call("Encrypt", KeyId=self.place["key"], Plaintext=b64encode(key).decode())
        # An alias may be pointed elsewhere later, and this ciphertext stays with the key that made it.
        self.place["arn"] = self._text(reply.get("KeyId"))
        return self._text(reply.get("CiphertextBlob"))

    def decrypt(self, ciphertext: str) -> bytes:
        reply = self._call("Decrypt", KeyId=self.place["arn"], CiphertextBlob=ciphertext)
        return self._bytes(reply.get("Plaintext"))

    def _call(self, operation: str, **fields: str) -> dict[str, Any]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        region, given = self.place["region"], self.credentials
        domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
        url = (self.place.get("address") or f"https://kms.{region}.{domain}") + "/"
        body = json.dumps(
            {**fields, "EncryptionContext": {"space-portal-tenant": str(self.tenant_id)}}
        ).encode()
        headers = {"Content-Type": "application/x-amz-json-1.1", "X-Amz-Target": f"TrentService.{operation}"}
        request = AWSRequest("POST", url, headers, body)
        identity = Credentials(given["access_key_id"], given["secret_access_key"], given.get("session_token"))
        SigV4Auth(identity, "kms", region).add_auth(request)
        status, reply = self._post(url, body, dict(request.headers.items()))
        if status == 200:
            return reply
        kind = str(reply.get("__type", "")).rpartition("#")[2]
        message = str(reply.get("message") or reply.get("Message") or "")
        said = self._quote(f"{kind or f'status {status}'}{message and f': {message}'}")
        if kind in _REFUSALS and not message.startswith(_CLOCK_SKEW):
            raise (SignedOut if kind == "ExpiredTokenException" else Refused)(f"AWS KMS refused: {said}.")
        raise Unreachable(f"AWS KMS can't serve now: {said}.")
