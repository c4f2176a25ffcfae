"""A key in AWS KMS: `awskms://[ENDPOINT]/KEY`, where KEY is an id, an alias or the ARN of either."""

import hashlib
import os

import boto3
from botocore import exceptions
from botocore.config import Config
from cryptography.hazmat.primitives.serialization import load_der_public_key

from agentpack.core.errors import AgentpackError, UsageError
from agentpack.trust.methods import service_uris
from agentpack.trust.methods.remote import KeyHome, timeout_seconds

_LOGIN_HINT = "log in as for the `aws` command; the role needs kms:GetPublicKey and kms:Sign"
_KEY_TYPES = "a key with the spec ECC_NIST_P256 and the usage SIGN_VERIFY"
_REFUSALS = (
    "AccessDenied",
    "AccessDeniedException",
    "ExpiredToken",
    "ExpiredTokenException",
    "IncompleteSignature",
    "InvalidClientTokenId",
    "InvalidIdentityToken",
    "InvalidSignatureException",
    "UnrecognizedClientException",
)
# These come with the status 400.
_THROTTLING = ("RequestLimitExceeded", "Throttling", "ThrottlingException", "TooManyRequestsException")
_NO_LOGIN = (
    exceptions.LoginError,
    exceptions.CredentialRetrievalError,
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.ProfileNotFound,
    exceptions.SSOError,
    exceptions.TokenRetrievalError,
)


class AwsKey:
    def __init__(self, uri: str) -> None:
        found = service_uris.parse_aws(uri)
        self._home = KeyHome("AWS KMS", uri, _LOGIN_HINT, _KEY_TYPES)
        timeout = timeout_seconds()
        config = Config(connect_timeout=timeout, read_timeout=timeout, retries={"total_max_attempts": 1})
        region = found["region"] or os.environ.get("AWS_REGION") or None
        endpoint = None
        if found["endpoint"]:
            endpoint = f"https://{found['endpoint']}"
        with self._home.explaining(_explain):
            self._client = boto3.Session().client("kms", region_name=region, endpoint_url=endpoint, config=config)
            described = self._client.get_public_key(KeyId=found["key"])
            if described["KeyUsage"] != "SIGN_VERIFY":
                raise self._home.wrong_type(described["KeyUsage"])
            self.public = self._home.p256(load_der_public_key(described["PublicKey"]))
            # The key itself, because an alias can be moved to another one.
            self._key_id = described["KeyId"]

    def sign(self, message: bytes) -> bytes:
        digest = hashlib.sha256(message).digest()
        with self._home.explaining(_explain):
            signed = self._client.sign(
                KeyId=self._key_id, Message=digest, MessageType="DIGEST", SigningAlgorithm="ECDSA_SHA_256"
            )
            return bytes(signed["Signature"])


def _explain(home: KeyHome, cause: Exception) -> AgentpackError:
    if isinstance(cause, _NO_LOGIN):
        return home.no_login()
    if isinstance(cause, exceptions.MissingDependencyException):
        return home.failed("this kind of login needs another package", "install botocore[crt], as the extra aws does")
    if isinstance(cause, exceptions.NoRegionError):
        return UsageError.of("setting-invalid", "no AWS region is set", hint="set AWS_REGION, or give the key's ARN")
    if isinstance(cause, exceptions.ConnectionError | exceptions.HTTPClientError):
        return home.unreachable(type(cause).__name__)
    if not isinstance(cause, exceptions.ClientError):
        return home.failed(type(cause).__name__)
    # Only the code: the message can quote the request's session token.
    code = cause.response["Error"].get("Code") or "no reason given"
    if code in _REFUSALS:
        return home.refused(code)
    if code in _THROTTLING:
        return home.throttled(code)
    if code == "NotFoundException":
        return home.not_found()
    if code in ("UnsupportedOperationException", "InvalidKeyUsageException"):
        return home.wrong_type("not a signing key")
    return home.for_status(cause.response["ResponseMetadata"]["HTTPStatusCode"], code)
