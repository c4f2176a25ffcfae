"""Limits on input. Only the environment raises one, so a bundle can never raise its own."""

import os
from typing import NamedTuple

from agentpack.core.errors import CheckFailed, UsageError

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


class Limit(NamedTuple):
    setting: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        text = os.environ.get(self.setting, "").strip()
        if not text:
            return self.default
        if not (text.isascii() and text.isdigit() and len(text) < 20):
            raise UsageError.of(
                "setting-invalid",
                f"{self.setting} is not a whole number",
                hint=f"give a number of {self.unit}, such as {self.default}",
            )
        return int(text)

    def check(self, amount: int, path: str | None = None) -> None:
        if amount > self.value:
            raise self.exceeded(path)

    def exceeded(self, path: str | None = None, line: int | None = None) -> CheckFailed:
        return CheckFailed.of(
            "limit-exceeded",
            f"past the limit of {self.value:,} {self.unit}",
            path=path,
            line=line,
            hint=f"if this is expected, raise {self.setting} in the environment",
        )


FILES = Limit("AGENTPACK_MAX_FILES", 500_000, "files")
UNPACKED_BYTES = Limit("AGENTPACK_MAX_UNPACKED_BYTES", 64 * GIB, "bytes unpacked")
PATH_BYTES = Limit("AGENTPACK_MAX_PATH_BYTES", KIB, "bytes in a path")
DOCUMENT_BYTES = Limit("AGENTPACK_MAX_DOCUMENT_BYTES", 4 * MIB, "bytes in a document")
DOCUMENT_VALUES = Limit("AGENTPACK_MAX_DOCUMENT_VALUES", 100_000, "values in a document")
SETTINGS_BYTES = Limit("AGENTPACK_MAX_SETTINGS_BYTES", 16 * MIB, "bytes of settings and frontmatter in all")
DEPTH = Limit("AGENTPACK_MAX_DEPTH", 64, "levels of nesting")
LOCK_BYTES = Limit("AGENTPACK_MAX_LOCK_BYTES", 128 * MIB, "bytes in a lock")
RECORD_BYTES = Limit("AGENTPACK_MAX_RECORD_BYTES", 16 * MIB, "bytes in a release record")
CATALOG_BYTES = Limit("AGENTPACK_MAX_CATALOG_BYTES", 128 * MIB, "bytes in a catalog")
INSPECTED_BYTES = Limit("AGENTPACK_MAX_INSPECT_BYTES", 32 * MIB, "bytes that inspect downloads")
AUDITED_FILES = Limit("AGENTPACK_MAX_AUDIT_FILES", 20_000, "files in one skill or plugin")
SIGNATURES = Limit("AGENTPACK_MAX_SIGNATURES", 64, "signatures")
SIGNATURE_BYTES = Limit("AGENTPACK_MAX_SIGNATURE_BYTES", 48 * MIB, "bytes of signatures")
REFERRERS = Limit("AGENTPACK_MAX_REFERRERS", 2_000, "signature referrers")
PAGES = Limit("AGENTPACK_MAX_PAGES", 1_000, "pages in a registry's list")
TIMEOUT = Limit("AGENTPACK_TIMEOUT", 60, "seconds")
KEY_TIMEOUT = Limit("AGENTPACK_KEY_TIMEOUT", 5, "seconds")
THREADS = Limit("AGENTPACK_THREADS", min(os.cpu_count() or 1, 8), "threads")


def check_tarball(size: int, name: str) -> None:
    # Tar headers and stored blocks make a tarball a little larger than its files at worst.
    UNPACKED_BYTES.check(size - size // 100 - GIB, name)
