"""Plugin manifests and marketplaces, which most tools took from Claude Code and extended."""

from agentpack.core.jsondata import as_object, dig, texts_in
from agentpack.frameworks.hooks import HOOKS_FILE, read_hooks
from agentpack.frameworks.imports import imports
from agentpack.frameworks.members import ABOUT, descriptive, each, harmless, plain, pointer, runs_command
from agentpack.frameworks.parts import Command, Rule
from agentpack.frameworks.prompts import inline_shell, read_command, read_prompt, read_subagent
from agentpack.frameworks.readers import Handler, Member, Reader, Shape, config
from agentpack.frameworks.servers import SERVERS_FILE, read_servers

language_servers = each(runs_command("lsp-server"))
monitors = each(runs_command("monitor"))
read_language_servers = config(language_servers)
read_monitors = config(monitors)


def _inline_prompt(member: Member) -> None:
    plain(member)
    text = "\n".join(texts_in(member.value))
    inline_shell(member, text, glued=True)
    imports(member, text)


def _monitors(member: Member) -> None:
    if isinstance(member.value, str):
        pointer(read_monitors, ".json")(member)
    else:
        monitors(member)


_command_files = pointer(read_command, ".md", kind=Command)
_INLINE_COMMAND = Shape(
    {**descriptive("description argumentHint model"), "source": _command_files, "content": _inline_prompt}
)
inline_commands = each(_INLINE_COMMAND)
# How a plugin's listing looks in a store.
STOREFRONT = Shape(
    descriptive(
        "displayName shortDescription longDescription developerName category capabilities defaultPrompt websiteURL"
        " privacyPolicyURL termsOfServiceURL supportURL brandColor brandColorDark composerIcon logo logoDark"
        " screenshots"
    )
)
PLUGIN = Shape(
    {
        **ABOUT,
        "interface": STOREFRONT,
        "skills": pointer(read_prompt, "skill.md"),
        "commands": pointer(read_command, ".md", inline=inline_commands, kind=Command),
        "agents": pointer(read_subagent, ".md"),
        "outputStyles": pointer(read_prompt, ".md", kind=Rule),
        "hooks": pointer(read_hooks, ".json", inline=HOOKS_FILE),
        "mcpServers": pointer(read_servers, ".json", inline=SERVERS_FILE),
        "lspServers": pointer(read_language_servers, ".json", inline=language_servers),
        "monitors": _monitors,
        "experimental": Shape({"monitors": _monitors}),
    }
)


def plugin_manifest(shape: Handler = PLUGIN) -> Reader:
    def handle(top: Member) -> None:
        top.plugin(top.root)
        shape(top)

    return config(handle)


def marketplace(entry_shape: Shape = PLUGIN) -> Reader:
    """Each entry names a plugin's source, and may define the plugin itself."""
    entry_shape = entry_shape.plus({"source": harmless})
    about = Shape({**ABOUT, "pluginRoot": harmless})
    shape = Shape({**ABOUT, "interface": STOREFRONT, "metadata": about})

    def handle(top: Member) -> None:
        base = dig(top.value, "metadata", "pluginRoot")
        shape.plus({"plugins": each(lambda entry: _entry(entry, entry_shape, base))})(top)

    return config(handle)


def local_source(source: object) -> object:
    """The path in a marketplace entry's `source`, or `None` for a plugin that is fetched from elsewhere."""
    if as_object(source).keys() == {"source", "path"} and dig(source, "source") == "local":
        return dig(source, "path")
    return source if isinstance(source, str) and "://" not in source else None


def _entry(entry: Member, shape: Shape, base: object) -> None:
    if not isinstance(entry.value, dict):
        entry.unknown("this entry is not an object")
        return
    source = entry.child("source")
    path = local_source(source.value)
    if path is None:
        urls = [url for url in texts_in(dig(source.value, "url") or source.value) if url.startswith("http")]
        entry.grant("package", str(entry.value.get("name")), {"source": source.value}, urls=urls)
        # Its paths lead into the plugin that is fetched, so they can only be compared as they are written.
        for key in ("skills", "commands", "agents", "hooks", "mcpServers", "lspServers", "outputStyles"):
            if texts_in(entry.value.get(key)):
                shape = shape.plus({key: Member.unknown})
        shape(entry)
        return
    spellings = [path]
    if base is not None:
        # Tools differ on whether `pluginRoot` also goes before a path that starts with "./".
        tree = entry.reading.files.tree
        both = (f"{base}/{path}", path)
        spellings = [spelling for spelling in both if tree.is_folder(f"{entry.root}{spelling}")] or [path]
    for spelling in spellings:
        root = source._replace(value=spelling).locate()
        if root is not None:
            entry.plugin(root, str(entry.value.get("name")))
        shape(entry._replace(root=root or entry.root))
