"""Text from a project, a bundle or a registry, made safe and short enough to show."""

import unicodedata

# Letters and marks that draw nothing, so `str.isprintable` does not catch them.
_BLANK = frozenset(
    map(chr, (0x034F, 0x115F, 0x1160, 0x17B4, 0x17B5, 0x2800, 0x3164, 0xFFA0, *range(0xE0100, 0xE01F0))),
)
_JOINERS = "\u200c\u200d"


def visible(text: str) -> str:
    """One line, with control and hidden characters spelt out (`\\x1b`, `\\u202e`, `\\n`)."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(char if _shows(text, index) else ascii(char)[1:-1] for index, char in enumerate(text))


def _shows(text: str, index: int) -> bool:
    char = text[index]
    if _is_selector(char):
        # One selector picks the form of the symbol before it. A run of them is hidden data.
        before = text[max(index - 1, 0) : index]
        return (
            bool(before)
            and before.isprintable()
            and not _is_selector(before)
            and (not before.isascii() or before in "#*0123456789")
        )
    if char in _JOINERS:
        # Emoji, Persian and Indic text need a joiner between two of their characters.
        neighbours = text[max(index - 1, 0) : index] + text[index + 1 : index + 2]
        return len(neighbours) == 2 and all(n.isprintable() and not n.isascii() for n in neighbours)
    return (char.isprintable() or unicodedata.category(char) == "Zs") and char not in _BLANK


def _is_selector(char: str) -> bool:
    return "\ufe00" <= char <= "\ufe0f" or "\u180b" <= char <= "\u180f"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}... ({len(text):,} characters)"


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def human_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"
