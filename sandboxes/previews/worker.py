"""Runs Pygments and the Markdown parser, a job for each line of JSON.

Some of their patterns take hours on text made for it, and no thread can be stopped in the middle of one.
So this is a program of its own, with a clock on each job. It imports nothing of the portal.
"""

import json
import posixpath
import re
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from html import escape
from typing import Any
from urllib.parse import quote, unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token as Element
from pygments import lexers
from pygments.lexer import Lexer
from pygments.token import Token

CPU_SECONDS = 1.0
MEMORY_BYTES = 512 * 2**20
MAX_HTML_CHARACTERS = 1_000_000
_LONGEST_ADDRESS = 2000

_CLASSES = {
    Token.Comment: "comment",
    Token.Comment.Preproc: "keyword",
    Token.Keyword: "keyword",
    Token.Keyword.Constant: "constant",
    Token.Keyword.Type: "type",
    Token.Operator.Word: "keyword",
    Token.Literal: "constant",
    Token.Literal.Scalar: "",
    Token.String: "string",
    Token.Name.Attribute: "constant",
    Token.Name.Builtin: "constant",
    Token.Name.Class: "type",
    Token.Name.Constant: "constant",
    Token.Name.Decorator: "function",
    Token.Name.Exception: "type",
    Token.Name.Function: "function",
    Token.Name.Tag: "tag",
    Token.Name.Variable: "type",
    Token.Generic.Heading: "constant",
    Token.Generic.Subheading: "constant",
    Token.Generic.Inserted: "tag",
    Token.Generic.Deleted: "keyword",
}
_INTERPRETER = re.compile(r"#!.{0,80}?\b(python|bash|sh|node|ruby|perl)")
_WEB_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_NOT_A_PATH = re.compile(r"[^/]*:|//|#|\?|$")


class OutOfTime(BaseException):
    """Not an Exception, which a lexer might catch."""


def _ring(*_: object) -> None:
    raise OutOfTime


@contextmanager
def _clock() -> Iterator[None]:
    """Counts the processor's time, so a busy machine gives the same result as a quiet one."""
    with suppress(OutOfTime, Exception):
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)


@lru_cache(1024)
def _lexer(name: str, interpreter: str | None) -> Lexer | None:
    found: Any = lexers.find_lexer_class_for_filename(name) or lexers.find_lexer_class_for_filename(
        name.lower()
    )
    if found is None and interpreter:
        found = lexers.find_lexer_class_by_name(interpreter.replace("node", "javascript"))
    return found() if found else None


@lru_cache(1024)
def _class_of(token: Any) -> str:
    return next((_CLASSES[each] for each in reversed(token.split()) if each in _CLASSES), "")


def colours(name: str, text: str) -> list[tuple[int, int, str]]:
    """Start, end and class of each coloured stretch, as far as the time lasts."""
    found: list[tuple[int, int, str]] = []
    script = _INTERPRETER.match(text)
    if lexer := _lexer(name, script[1] if script else None):
        with _clock():
            end = 0
            for _, token, value in lexer.get_tokens_unprocessed(text):
                if not text.startswith(value, end):
                    break
                start, end = end, end + len(value)
                if (kind := _class_of(token)) and value:
                    if found and found[-1][1:] == (start, kind):
                        start = found.pop()[0]
                    found.append((start, end, kind))
    return found


def markdown(text: str, folder: str, page_url: str, image_url: str) -> str | None:
    """Links lead to the web or to other files, and images come only from the same files."""

    def local(address: str, url: str) -> str | None:
        if len(address) > _LONGEST_ADDRESS or _NOT_A_PATH.match(address):
            return None
        path = posixpath.join(folder, unquote(re.split("[#?]", address)[0]))
        return f"{url}?path={quote(path, errors='surrogateescape')}"

    def tame(element: Element) -> None:
        address = str(element.attrs.get("href") or element.attrs.get("src") or "")
        if element.type == "link_open":
            if _WEB_LINK.match(address) and len(address) <= _LONGEST_ADDRESS:
                element.attrs = {"href": address, "rel": "noopener noreferrer nofollow", "target": "_blank"}
            else:
                target = local(address, page_url)
                element.attrs = {"href": target, "data-panel": ""} if target else {}
        elif element.type == "image":
            if source := local(address, image_url):
                element.attrs = {"src": source, "alt": "", "loading": "lazy"}
            else:
                element.type = "html_inline"
                element.content = (
                    f'<span class="badge">Image not loaded: {escape(element.content[:100])}</span>'
                )
        elif element.type == "fence":
            element.info = ""
        elif element.type.startswith("heading_"):
            element.tag = f"h{min(6, int(element.tag[1]) + 1)}"
        elif style := element.attrs.pop("style", None):
            element.attrs["class"] = str(style).replace("text-align:", "align-")

    with _clock():
        parser = MarkdownIt("js-default")  # With tables, and without raw HTML.
        elements = parser.parse(text)
        for element in elements:
            for each in (element, *(element.children or ())):
                tame(each)
        html: str = parser.renderer.render(elements, parser.options, {})
        return html if len(html) <= MAX_HTML_CHARACTERS else None
    return None


def main() -> None:
    signal.signal(signal.SIGPROF, _ring)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    jobs: dict[str, Any] = {"colours": colours, "markdown": markdown}
    for line in sys.stdin.buffer:
        job, arguments = json.loads(line)
        print(json.dumps(jobs[job](*arguments), separators=(",", ":")), flush=True)


if __name__ == "__main__":
    main()
