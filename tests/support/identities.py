"""A certificate for 127.0.0.1, and the bearer tokens that Distribution takes."""

import base64
import datetime
import ipaddress
import json
import time

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

# The system reads this as 127.0.0.1 with no look-up, while agentpack takes it for the name of a host far away.
NOT_LOOPBACK = "127.1"


class Authority:
    def __init__(self, folder):
        self._key = rsa.generate_private_key(65537, 2048)
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "tests")])
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        hosts = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName(NOT_LOOPBACK)]
        self._certificate = (
            x509.CertificateBuilder(
                name, name, self._key.public_key(), x509.random_serial_number(), now - day, now + day
            )
            .add_extension(x509.SubjectAlternativeName(hosts), False)
            .sign(self._key, hashes.SHA256())
        )
        self.certificate_file, self.key_file = folder / "certificate.pem", folder / "key.pem"
        self.certificate_file.write_bytes(self._certificate.public_bytes(serialization.Encoding.PEM))
        self.key_file.write_bytes(
            self._key.private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
        )

    def token(self, scopes, lifetime):
        chain = base64.b64encode(self._certificate.public_bytes(serialization.Encoding.DER)).decode()
        parts = (scope.split(":") for scope in scopes)
        access = [{"type": kind, "name": name, "actions": actions.split(",")} for kind, name, actions in parts]
        claims = {"iss": "tests", "aud": "registry", "sub": "ci", "exp": int(time.time() + lifetime), "access": access}
        signed = b".".join(_encode(json.dumps(part).encode()) for part in ({"alg": "RS256", "x5c": [chain]}, claims))
        return (signed + b"." + _encode(self._key.sign(signed, padding.PKCS1v15(), hashes.SHA256()))).decode()


def _encode(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")
