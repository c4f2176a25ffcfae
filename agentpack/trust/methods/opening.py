"""From what `--key` names to a key that can sign. A method and its SDK are loaded only when a URI asks for them."""

import os

from agentpack.core.extras import needing_extra
from agentpack.trust.keys import KeySource, PublicKey, SigningKey, uri_scheme
from agentpack.trust.methods.remote import RetryingKey
from agentpack.trust.methods.vault import VaultKey
from agentpack.trust.private_keys import Password, load_private_key, load_public_half


def open_key(source: KeySource, password: Password = None) -> SigningKey:
    """`password` opens an encrypted file, or is the PIN of a PKCS#11 token."""
    uri = os.fspath(source)
    match uri_scheme(uri):
        case "hashivault" | "openbao":
            return RetryingKey(VaultKey, uri)
        case "pkcs11":
            with needing_extra("pkcs11", "a key in a PKCS#11 device"):
                from agentpack.trust.methods.pkcs11 import Pkcs11Key
            return Pkcs11Key(uri, password)
        case "awskms":
            with needing_extra("aws", "a key in AWS KMS"):
                from agentpack.trust.methods.aws import AwsKey
            return RetryingKey(AwsKey, uri)
        case "gcpkms":
            with needing_extra("gcp", "a key in Google Cloud KMS"):
                from agentpack.trust.methods.gcp import GcpKey
            return RetryingKey(GcpKey, uri)
        case "azurekms":
            with needing_extra("azure", "a key in Azure Key Vault"):
                from agentpack.trust.methods.azure import AzureKey
            return RetryingKey(AzureKey, uri)
    return load_private_key(source, password)


def open_public_key(source: KeySource, password: Password = None) -> PublicKey:
    """The public key of a URI, of a public key file or of a private key file."""
    if uri_scheme(os.fspath(source)) is not None:
        return open_key(source, password).public
    return load_public_half(source, password)
