"""The one place where a file's bytes become text, and edited text becomes bytes again."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass

from space_runtime.store.lines import shared_lines

# UTF-32 comes first, since its little-endian mark begins like UTF-16's.
_MARKS = {
    "UTF-32LE": codecs.BOM_UTF32_LE,
    "UTF-32BE": codecs.BOM_UTF32_BE,
    "UTF-8": codecs.BOM_UTF8,
    "UTF-16LE": codecs.BOM_UTF16_LE,
    "UTF-16BE": codecs.BOM_UTF16_BE,
}
_ENDINGS = {"LF": "\n", "CRLF": "\r\n", "CR": "\r"}
_SAMPLE = 8192
_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n|\Z)")
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")
_BAD_BYTE = re.compile(r"[\udc80-\udcff]")
_WINDOWS_ONLY = re.compile(rb"[\x80-\x9f]")


@dataclass(frozen=True)
class Text:
    """`content` has its own line endings and no byte order mark."""

    content: str
    encoding: str = "UTF-8"
    bom: bool = False

    @property
    def damaged(self) -> bool:
        """Some bytes of a UTF-8 file mean nothing. They are held as lone surrogates."""
        return bool(_BAD_BYTE.search(self.content))

    @property
    def line_ending(self) -> str | None:
        """`LF`, `CRLF`, `CR` or `mixed`. None if no line ends."""
        pairs = self.content.count("\r\n")
        counts = {
            "LF": self.content.count("\n") - pairs,
            "CRLF": pairs,
            "CR": self.content.count("\r") - pairs,
        }
        used = [name for name, count in counts.items() if count]
        return "mixed" if len(used) > 1 else next(iter(used), None)

    @property
    def full_encoding(self) -> str:
        return f"{self.encoding} with BOM" if self.bom else self.encoding

    @property
    def with_lf(self) -> str:
        """For reading. Among other endings a lone CR is no line end, but something to be shown."""
        return self.content.replace("\r" if self.line_ending == "CR" else "\r\n", "\n")

    @property
    def editable(self) -> str:
        """Every ending as LF, which is all that a browser's text field can hold."""
        return self.content.replace("\r\n", "\n").replace("\r", "\n")

    def encode_like(self, edited: str) -> bytes:
        """In this file's encoding. Untouched lines keep their endings, and others get the commonest.

        Raises UnicodeEncodeError for a character that the encoding lacks.
        """
        content = Text(edited).editable
        if self.line_ending == "mixed":
            content = _with_endings_of(self.content, content)
        else:
            content = content.replace("\n", _ENDINGS[self.line_ending or "LF"])
        return (_MARKS[self.encoding] if self.bom else b"") + content.encode(self.encoding)


def _with_endings_of(original: str, edited: str) -> str:
    old = [(line, ending) for line, ending in _LINE.findall(original) if ending]
    *new, last = edited.split("\n")
    endings = [Counter(ending for _, ending in old).most_common(1)[0][0]] * len(new)
    for before, after in shared_lines([line for line, _ in old], new):
        endings[after] = old[before][1]
    return "".join(line + ending for line, ending in zip(new, endings, strict=True)) + last


def decode(data: bytes, *, whole: bool = True) -> Text | None:
    """None if it isn't text. If `data` is only a file's start, a character or CRLF cut in two is left out."""

    def read(raw: bytes, encoding: str, errors: str = "strict") -> str | None:
        try:
            content = codecs.getincrementaldecoder(encoding)(errors).decode(raw, final=whole)
        except UnicodeError:
            return None
        if "\0" in content:
            return None
        return content if whole else content.removesuffix("\r")

    for encoding, mark in _MARKS.items():
        if data.startswith(mark):
            content = read(
                data[len(mark) :], encoding, "surrogateescape" if encoding == "UTF-8" else "strict"
            )
            if content is not None:
                return Text(content, encoding, bom=True)
    if b"\0" in data:
        wide = _unmarked_utf16(data[:_SAMPLE])
        content = read(data, wide) if wide else None
        return Text(content, wide) if wide and content and not _CONTROL.search(content) else None
    if (content := read(data, "UTF-8")) is not None:
        return Text(content)
    content = read(data, "UTF-8", "surrogateescape") or ""
    if len(_CONTROL.findall(content[:_SAMPLE])) * 50 > len(content[:_SAMPLE]):
        return None
    # Latin-1 hardly ever forms a UTF-8 sequence by chance, so as many good ones as bad bytes mean UTF-8.
    good, plain = len(content.encode(errors="ignore").decode()), len(content.encode("ascii", "ignore"))
    if good - plain >= len(content) - good:
        return Text(content)
    if _WINDOWS_ONLY.search(data) and (content := read(data, "Windows-1252")):
        return Text(content, "Windows-1252")
    return Text(read(data, "Latin-1") or "", "Latin-1")


def _unmarked_utf16(sample: bytes) -> str | None:
    """Text in a Latin script has a zero in most of its high bytes, and in hardly any low one."""
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if len(sample) < 8 or max(even, odd) * 4 < len(sample) or min(even, odd) * 20 > len(sample):
        return None
    return "UTF-16LE" if odd > even else "UTF-16BE"
