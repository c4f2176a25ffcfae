"""Makes signed releases to test with."""

import itertools
import random

import agentpack
from agentpack.trust.private_keys import PrivateKey
from tests.support.projects import write_project


class Publisher:
    def __init__(self, folder, name="publisher", algorithm="ed25519"):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.private = folder, PrivateKey.generate(algorithm)
        self.key, self.pub = folder / f"{name}.key", folder / f"{name}.pub"
        self.key.write_bytes(self.private.pem(None))
        self.pub.write_bytes(self.private.public.pem())
        self._numbers = itertools.count()

    def project(self, files=None, version="1.0.0", **members):
        return write_project(self.folder / f"project-{next(self._numbers)}", files, version, **members)

    def build(self, files=None, version="1.0.0", **members):
        return agentpack.build(self.project(files, version, **members)).bundle

    def release(self, files=None, version="1.0.0", **members):
        return self.sign(self.build(files, version, **members))

    def sign(self, bundle):
        return agentpack.sign(bundle, self.key, allow_unevaluated=True).bundle


def signatures_of(bundle):
    return bundle.with_name(f"{bundle.name}.sigstore.jsonl")


def large_files(count=9, size=2 << 20, seed=0):
    """Enough random bytes for a bundle of several layers."""
    chance = random.Random(seed)
    return {f"knowledge/part-{index}.bin": chance.randbytes(size) for index in range(count)}
