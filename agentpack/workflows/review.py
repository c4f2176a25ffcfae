"""`review`: record a person's decision about one section of the manifest, bound to that section's digest."""

import datetime
from collections.abc import Sequence
from pathlib import Path

from agentpack.builder.project import examine
from agentpack.core.about import SETTINGS_PATH
from agentpack.core.atomic import folder_lock, write_atomically
from agentpack.core.documents import decode
from agentpack.core.errors import CheckFailed, UsageError, raise_on_errors
from agentpack.core.jsondata import JsonObject
from agentpack.core.paths import normalise
from agentpack.core.reading import read_limited
from agentpack.core.toml_edit import set_table
from agentpack.manifests.claims import unsupported_status
from agentpack.manifests.evidence import section_digest
from agentpack.manifests.settings import read_settings


def review(folder: Path, section: str, status: str, owner: str, evidence: Sequence[JsonObject]) -> JsonObject:
    """Returns the section's new entry in agentpack.toml."""
    project = examine(folder)
    if project.is_derived:
        raise CheckFailed.of(
            "manifest-missing", "there is no manifest to review", hint="run `agentpack init` to write one"
        )
    raise_on_errors(project.manifest_findings)
    manifest, path = project.sound_manifest(), folder / SETTINGS_PATH
    if section not in manifest.sections:
        hint = f"add it to the manifest first, or choose from {', '.join(manifest.sections)}"
        raise UsageError.of("usage", f'the manifest has no section "{section}"', path=manifest.path, hint=hint)
    if not owner.strip():
        raise UsageError.of("usage", "--owner needs the name of the person who decided")
    for file in (item["file"] for item in evidence if "file" in item):
        if not project.selection.tree.is_file(normalise(file)):
            raise UsageError.of("usage", "evidence must be a file that ships with the project", path=file)

    with folder_lock(folder):
        content = read_limited(path) if path.exists() else b""
        settings, findings = read_settings(content)
        raise_on_errors(findings)
        digest = section_digest(manifest, section)
        earlier = settings.claims.sections.get(section) or {
            **manifest.claims.sections.get(section, {}),
            "digest": digest,
        }
        # Provenance of other content says nothing about this one.
        provenance = list(earlier.get("provenance", ())) if earlier.get("digest") == digest else []
        decision = {"kind": "human_decision", "owner": owner.strip(), "date": datetime.date.today().isoformat()}
        provenance += [item for item in (*evidence, decision) if item not in provenance]
        entry = {"status": status, "digest": digest, "provenance": provenance}
        if lacking := unsupported_status(entry):
            hint = "add --file, --platform or --supplier, or use --status confirmed"
            raise CheckFailed.of("status-unsupported", f"{status} needs {lacking}", hint=hint)
        write_atomically(
            path, set_table(decode(SETTINGS_PATH, content, keep_crlf=True), ("sections", section), entry).encode()
        )
    return entry
