"""`@path` in a prompt puts that file's text before the model. A file from outside the release may be private."""

import posixpath
import re

from agentpack.frameworks.effects import allow_list
from agentpack.frameworks.readers import Member, Reading

# Each starts with its fixed text, which the search can skip ahead to.
_SPACED = r"@(?<!\S@)([^\s`]+)"
# OpenCode also takes one that follows a quote or a bracket.
_GLUED = r"@(?<![\w`]@)([^\s`]+)"
_ABSOLUTE = re.compile(r"[/~$]|[A-Za-z]:/")
_HIDDEN = re.compile(r"(?:^|/)\.\w")
_NAME = "imported files"


def imports(member: Member, text: str, *, glued: bool = False) -> None:
    """One permission for what `text` imports from outside the release, also by way of the release's own files."""
    files, path = member.reading.files, member.reading.path
    outside: set[str] = set()
    seen = {path}
    # Tools differ on whether a prompt's path starts at the prompt or at the project.
    pending = [(text, {posixpath.dirname(path), member.root})]
    while pending:
        content, folders = pending.pop()
        for name in files.find_all(path, _GLUED if glued else _SPACED, content) if "@" in content else ():
            spelling = name.replace("\\", "/").partition("#")[0]
            targets = {posixpath.normpath(posixpath.join(folder, spelling)) for folder in folders}
            held = {target for target in targets if files.tree.is_file(target)}
            escapes = any(f"{target}/".startswith("../") for target in targets)
            # A hidden file that the release does not hold, such as `.env`, is the user's own.
            is_private = not held and _HIDDEN.search(spelling) and ".md" not in spelling
            if _ABSOLUTE.match(spelling) or escapes or is_private:
                outside.add(name)
            pending += [(files.text(target), {posixpath.dirname(target)}) for target in held - seen]
            seen |= held
    if outside:
        member.grant("permission", _NAME, {_NAME: sorted(outside)}, judges={_NAME: allow_list})


def read_instructions(reading: Reading) -> None:
    reading.is_declined = True  # The rest of it is judged as prose.
    imports(reading.top(), reading.files.text(reading.path))
