"""The URIs of keys in a service, as cosign spells them. Reading one needs no SDK and no connection."""

import re

from agentpack.trust.methods.remote import malformed_uri

# An endpoint has a dot or a port, so that `awskms://alias/NAME`, which lacks a slash, is not taken for a host.
_AWS = (
    r"awskms://(?P<endpoint>[\w-]+(?:\.[\w-]+)+(?::\d+)?|[\w-]+:\d+)?/"
    r"(?P<key>(?:arn:[\w-]+:kms:(?P<region>[\w-]+):\d+:)?[\w/-]+)"
)
_AZURE = r"azurekms://(?P<host>[\w.-]+(?::\d+)?)/(?P<name>[A-Za-z0-9-]+)(?:/(?P<version>[A-Za-z0-9]+))?"
_GCP = (
    r"gcpkms://(?P<key>projects/[\w.:-]+/locations/[\w-]+/keyRings/[\w-]+/cryptoKeys/[\w-]+)"
    r"(?:/(?:cryptoKeyVersions|versions)/(?P<version>\d+))?"
)
_VAULT = r"(?:hashivault|openbao)://(?P<name>\w[\w.-]*)"


def parse_aws(uri: str) -> re.Match[str]:
    return _parse(_AWS, uri, "awskms:///ID, awskms:///alias/NAME or awskms:///ARN, with three slashes")


def parse_azure(uri: str) -> re.Match[str]:
    return _parse(_AZURE, uri, "azurekms://VAULT.vault.azure.net/NAME[/VERSION]")


def parse_gcp(uri: str) -> re.Match[str]:
    return _parse(_GCP, uri, "gcpkms://projects/P/locations/L/keyRings/R/cryptoKeys/K[/cryptoKeyVersions/N]")


def parse_vault(uri: str) -> re.Match[str]:
    return _parse(_VAULT, uri, "hashivault://NAME or openbao://NAME")


def _parse(pattern: str, uri: str, form: str) -> re.Match[str]:
    found = re.fullmatch(pattern, uri, re.ASCII)
    if found is None:
        raise malformed_uri(form)
    return found
