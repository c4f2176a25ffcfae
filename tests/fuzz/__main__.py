"""`python -m tests.fuzz TARGET SECONDS` fuzzes one target. With no argument it lists them."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["agentpack"]):
    import agentpack.core.documents.json_reader
    import agentpack.core.documents.toml_reader
    import agentpack.packages.editing.gitignore_editor
    import agentpack.packages.editing.json_editor
    import agentpack.packages.editing.toml_editor
    import agentpack.packages.editing.yaml_editor
    import agentpack.workflows.verify  # noqa: F401
    from tests.fuzz.targets import TARGETS

if len(sys.argv) == 1:
    print(*TARGETS)
else:
    name, seconds = sys.argv[1:]
    target, seeds = TARGETS[name]
    corpus = Path(".fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    flags = [
        f"-max_total_time={seconds}",
        "-timeout=10",
        "-verbosity=0",
        "-print_final_stats=1",
        f"-artifact_prefix={corpus}-",
    ]
    atheris.Setup([sys.argv[0], *flags, str(corpus)], target)
    atheris.Fuzz()
