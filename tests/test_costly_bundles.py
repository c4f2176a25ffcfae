"""A small, sound bundle cannot make a report or an upgrade exhaust the machine."""

import json

import pytest

import agentpack
from tests.support.forgery import Forgery
from tests.support.processes import run_capped

SHOWN, REFUSED = (0, []), (1, ["limit-exceeded"])
SETTINGS = ".claude/settings.json"


def keys(count):
    return dict.fromkeys(map(str, range(count)), 0)


def holding(pattern, content, copies=1):
    """Files whose path is `pattern` with each number in turn."""

    def forge(forgery):
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        for number in range(copies):
            forgery.file(pattern.format(number), data)

    return forge


def behind_links(pattern, content, copies):
    def forge(forgery):
        holding("target", content)(forgery)
        for number in range(copies):
            forgery.link(pattern.format(number), "../target")

    return forge


def long_link_chain(forgery):
    forgery.file("d/x")
    for hop in range(30):
        forgery.link(f"hop{hop}", "d/../" * 200 + (f"hop{hop + 1}" if hop < 29 else "d/x"))
    for number in range(3000):
        forgery.link(f"link{number}", "hop0")


def globs_over_many_files(forgery):
    holding("data/{}", "", 2000)(forgery)
    holding(".claude-plugin/plugin.json", {"commands": [f"*{number}x" for number in range(20_000)]})(forgery)


CORPUS = {
    "a long chain of links": (long_link_chain, SHOWN),
    "blank lines in a recipe": (holding("a.yaml", "\n" * 200_000 + "x title"), SHOWN),
    "as many settings as may be": (holding(SETTINGS, keys(95_000)), SHOWN),
    "many hooks in a wide group": (
        holding(SETTINGS, {"hooks": {"Stop": [keys(20_000) | {"hooks": [{"command": n} for n in keys(20_000)]}]}}),
        SHOWN,
    ),
    "huge names of hidden characters": (
        holding("r{}/.mcp.json", f'{{"\U000e0041{chr(127) * 4_000_000}": 0}}', 3),
        SHOWN,
    ),
    "many tokens in one name": (holding(SETTINGS, {f"npm_{'a1B2c3' * 6} " * 90_000: 0}), SHOWN),
    "unclosed commands": (holding("commands/a.md", "!{" * 2_000_000), SHOWN),
    "prompts of one huge line": (holding("commands/{}.md", "\x01" * 900_000, 100), SHOWN),
    "one config behind many links": (behind_links("r{}/.mcp.json", keys(40_000), 300), REFUSED),
    "one prompt behind many links": (behind_links("s{}/SKILL.md", "a" * 4_000_000, 3000), REFUSED),
    "many values under one huge name": (holding(SETTINGS, {"a" * 1_000_000: keys(50_000)}), REFUSED),
    "many configs of one huge value": (holding("r{}/.mcp.json", {"a": "b" * 4_000_000}, 20), REFUSED),
    "many commands": (holding("commands/a.md", " ".join(f"!`{n}`" for n in range(400_000))), REFUSED),
    "many commands with no space between": (
        holding(".opencode/commands/a.md", "".join(f"!`{n}`" for n in range(400_000))),
        REFUSED,
    ),
    "many tools": (holding("agents/a.md", f"---\ntools: {' '.join(keys(500_000))}\n---\n"), REFUSED),
    "globs over many files": (globs_over_many_files, REFUSED),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CORPUS)
def test_it_is_shown_or_refused_under_a_memory_cap(publisher, name):
    forge, outcome = CORPUS[name]
    forge(forgery := Forgery(honest := publisher.build()))
    bundle = forgery.write(publisher.private)
    assert run_capped("inspect", bundle, "--format", "html") == outcome
    assert run_capped("diff", honest, bundle, "--format", "markdown") == outcome


def test_an_upgrade_that_cannot_be_reviewed_changes_nothing(publisher, tmp_path):
    agentpack.unpack(honest := publisher.release(), tmp_path / "installed", keys=[publisher.pub])
    CORPUS["one config behind many links"][0](forgery := Forgery(honest))
    arguments = (tmp_path / "installed", "--key", publisher.pub)
    assert run_capped("unpack", forgery.write(publisher.private), *arguments, "--accept-authority") == REFUSED
    assert (
        agentpack.verify(tmp_path / "installed", keys=[publisher.pub]).digest
        == agentpack.sign(honest, publisher.key).digest
    )


def test_data_sets_do_not_count_as_settings(publisher, monkeypatch):
    monkeypatch.setenv("AGENTPACK_MAX_SETTINGS_BYTES", "20000")
    cases = [{"title": "t", "description": "d", "prompt": "p"}] * 1000
    files = {"data/list.json": json.dumps(cases), "data/object.json": json.dumps({"cases": cases})}
    assert [
        item for item in agentpack.build(publisher.project(files)).record["components"] if "data" in item["path"]
    ] == []
