"""agentpack's own files: the manifests, whose requests are grants, the descriptor and the settings."""

from agentpack.core.about import GAMESTAGE_PATH
from agentpack.core.digests import digest_of
from agentpack.core.jsondata import as_object, dig, pick, select_texts, texts_in
from agentpack.frameworks.members import ABOUT, descriptive, each, harmless, permission
from agentpack.frameworks.prompts import read_markdown
from agentpack.frameworks.readers import Member, Reading, Shape, config
from agentpack.manifests import descriptor_rules, formats
from agentpack.manifests.app_md import pack
from agentpack.manifests.claims import SECTION_MEMBERS
from agentpack.manifests.model import REQUEST_MEMBERS, Request

_CODE_IN_ENVIRONMENT = ("setup", "services", "lifecycle", "agentRuntime")
_PROSE = (".md", ".txt")


def _entrypoint(member: Member) -> None:
    if not str(member.value).endswith(_PROSE):
        member.grant("plugin-code", "entrypoint", {"path": member.value}, starts=member.value)


def _project_root(member: Member) -> None:
    root = member.locate()
    if root:
        member.plugin(root)
        permission()(member)  # It decides whose settings a tool is started with.


def _declared_component(member: Member) -> None:
    Shape(descriptive("type path description"))(member)
    if dig(member.value, "type") == "tool":
        path = member.value.get("path")
        member.grant("plugin-code", "declared tool", {"path": path})


def _suite(member: Member) -> None:
    Shape({**descriptive("path kind requiredForRelease description"), "runner": harmless})(member)
    if dig(member.value, "runner") is not None:
        member.child("runner").unknown(
            "it is a command that runs when the project is built with --run-evals", is_loaded=False
        )


def _gamestage_section(member: Member) -> None:
    content = {key: value for key, value in as_object(member.value).items() if key not in SECTION_MEMBERS}
    member._replace(value=content).unknown()


def _installs(member: Member) -> None:
    member.unknown("it decides what `agentpack install` brings into this project, which is not in the release")


# Members that are `harmless` here either describe, or become requests and are compared as those.
_AGENTAPP = Shape(
    {
        **dict.fromkeys(("$schema", "application", *REQUEST_MEMBERS), harmless),
        "project": Shape({"framework": harmless, "root": _project_root, "entrypoints": each(_entrypoint)}),
        "components": each(_declared_component),
        "dependencies": Shape({"plugins": harmless, **descriptive("packageManifests")}),
        "evaluations": each(_suite),
    }
)
_APP = Shape(
    {
        **ABOUT,
        **descriptive("manifestVersion status appType"),
        **dict.fromkeys(("permissions", "secrets", "integrations", "operations", "policy", "toolRefs"), harmless),
        **dict.fromkeys(("runtimeTargets", "services", "workflows", "lifecycle", "agentRuntime"), harmless),
        **dict.fromkeys(("capabilities", "storage", "events", "entries", "i18n", "errors"), harmless),
        "install": Shape({"modes": harmless}),
    }
)
_GAMESTAGE = Shape(
    dict.fromkeys(("manifest", "app", "assurance", "identity", "measurement"), harmless), _gamestage_section
)
_DESCRIPTOR = Shape(dict.fromkeys(("format", "signatures", *descriptor_rules.MEMBERS), harmless))
_SETTINGS = Shape(
    {
        **dict.fromkeys(("conformance", "build", "allow", "sections", "assurance", "workspace"), harmless),
        **dict.fromkeys(("install", "packages"), _installs),
    }
)


def read_manifest(reading: Reading) -> None:
    """Any manifest beside the release's own counts too, because a platform may read that one."""
    tree, name = reading.files.tree, reading.path
    if name == pack.FILENAME:
        header = read_markdown(reading, _APP)
        reading.is_prompt = False
        if header is None or not header.value:
            return
    else:
        config(_GAMESTAGE if name == GAMESTAGE_PATH else _AGENTAPP)(reading)
    manifest = formats.validate_manifest(tree, name, Request(structure_only=True)).manifest
    if manifest is None:
        reading.top().unreadable("this manifest is not valid", ["request"])
        return
    plugins = [pick(plugin._asdict(), "name", "source", "version", "digest") for plugin in manifest.plugins]
    for plugin, request in zip(plugins, manifest.plugins, strict=True):
        if request.activate is not None:
            plugin["activate"] = list(request.activate)
    definition = manifest.requests | ({"plugins": plugins} if plugins else {})
    is_own = name == formats.find_manifest(tree)
    # The egress of the release's own manifest is a fact of its record, and the policy reads it there.
    hosts = [] if is_own else texts_in(dig(definition, "authority", "network", "egress"))
    started = pick(definition.get("environment"), *_CODE_IN_ENVIRONMENT)
    reading.top().grant("request", name, definition, hosts=hosts, starts=started)
    secrets = [name for key in ("name", "key") for _, name in select_texts(definition, f"authority.secrets.*.{key}")]
    reading.grants[-1] = reading.grants[-1]._replace(secrets=tuple(secrets))


def read_layer(reading: Reading) -> None:
    """A file that lays members over those of APP.md. One whose members do not all become requests stays unknown."""
    tree = reading.files.tree
    is_used = tree.is_file(pack.FILENAME) and reading.files.document(pack.FILENAME).data
    members = pack.layer_members(reading.path)
    if is_used and members:
        config(Shape({name: _APP.members.get(name, Member.unknown) for name in members}))(reading)
    else:
        reading.is_declined = True


read_descriptor = config(_DESCRIPTOR, frozenset())
read_settings = config(_SETTINGS, frozenset())


def read_package_lock(reading: Reading) -> None:
    text = reading.text(frozenset())
    if text is not None:
        _installs(reading.top(digest_of(text.encode(errors="replace"))))
