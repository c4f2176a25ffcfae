"""A file's text, apart from the way in which an editor saved it."""

from typing import NamedTuple, Self

from agentpack.core.documents.encoding import decode, wide_encoding
from agentpack.core.errors import CheckFailed


class SavedText(NamedTuple):
    # With LF line ends. A file that mixes several kinds keeps them here.
    text: str
    byte_order_mark: bytes
    line_end: str
    # The padding or DOS end-of-file mark that readers drop.
    end_mark: str

    @classmethod
    def of(cls, file: str, content: bytes) -> Self:
        if content and (encoding := wide_encoding(content)):
            message = f"this file is saved as {encoding.upper()}, which agentpack does not edit"
            raise CheckFailed.of("encoding", message, hint="save it as UTF-8")
        if not file.endswith(".gitignore"):
            decode(file, content)  # Only git takes any bytes; the other formats must be UTF-8.
        whole = content.decode(errors="surrogateescape")
        body = whole.lstrip("\ufeff")
        mark = whole[: len(whole) - len(body)].encode()
        text = body if file.endswith(".gitignore") else body.rstrip("\x1a\0")
        if "\0" in text and not file.endswith(".gitignore"):
            raise CheckFailed.of("encoding", "this file holds a NUL character", hint="remove it, and save as UTF-8")
        line_end = _line_end(text)
        return cls(text.replace(line_end, "\n"), mark, line_end, body[len(text) :])

    @property
    def lines(self) -> str:
        """The text in whole lines, so that an editor need not treat the last one apart."""
        if self._lacks_last_line_end:
            return self.text + "\n"
        return self.text

    def with_lines(self, lines: str) -> Self:
        if self._lacks_last_line_end:
            lines = lines.removesuffix("\n")
        return self._replace(text=lines)

    def to_bytes(self) -> bytes:
        text = self.text.replace("\n", self.line_end) + self.end_mark
        return self.byte_order_mark + text.encode(errors="surrogateescape")

    @property
    def _lacks_last_line_end(self) -> bool:
        return self.text != "" and not self.text.endswith("\n")


def _line_end(text: str) -> str:
    if "\r" not in text:
        return "\n"
    if "\n" not in text:
        return "\r"
    if text.count("\r\n") == text.count("\n"):
        return "\r\n"
    return "\n"
