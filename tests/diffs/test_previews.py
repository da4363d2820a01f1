import html
import queue
import re
from pathlib import Path

import pytest

from sandboxes.previews import workers
from sandboxes.previews.code import colours_of, line_html
from sandboxes.previews.images import image_response
from sandboxes.previews.preview import PREVIEW_BYTES, preview_of
from tenants.errors import SpaceError


def preview(name, text):
    data = text.encode()
    start = data[: PREVIEW_BYTES + 1]
    return preview_of(f"/docs/{name}", len(data), start, source=False, page_url="/page", image_url="/image")


def test_colours_span_lines_and_change_no_character():
    source = 'def f():\n    """<b>\n\n    & more"""\n\treturn 1  # <i>'
    lines = preview("a.py", source).lines
    assert [html.unescape(re.sub("<[^>]*>", "", line)) for line in lines] == source.split("\n")
    assert lines[0].startswith('<span class="s-keyword">def</span>')
    assert lines[3] == '<span class="s-string">    &amp; more&quot;&quot;&quot;</span>'
    assert "s-keyword" in preview("run", "#!/usr/bin/env bash\nif true; then :; fi").lines[1]


def test_a_mark_may_cross_colours():
    expected = '<span class="s-tag">a</span><mark><span class="s-tag">b</span>&lt;</mark>d'
    assert line_html("ab<d", [(0, 2, "tag")], [(1, 3)]) == expected


STALLING_WORKER = """
import runpy
from pygments.lexers.jvm import JavaLexer
from pygments.token import Token

JavaLexer.tokens["root"].insert(0, ("(z+)+y", Token.Text))
runpy.run_path({path!r}, run_name="__main__")
"""
STALLING_LINES = ["int x = 1;", "z" * 100, "int y = 2;"]


@pytest.fixture
def stalling_lexer(tmp_path, monkeypatch):
    """The real worker, whose Java lexer has a pattern that no machine gets through."""
    real = Path(workers.__file__).with_name("worker.py")
    (tmp_path / "worker.py").write_text(STALLING_WORKER.format(path=str(real)))
    idle = queue.LifoQueue()
    idle.put(worker := workers._Worker())
    monkeypatch.setattr(workers, "__file__", str(tmp_path / "workers.py"))
    monkeypatch.setattr(workers, "_idle", idle)
    yield
    worker.stop()


def test_text_that_stalls_a_lexer_costs_only_its_colours(stalling_lexer, caplog):
    found = colours_of("A.java", STALLING_LINES)
    assert found[0] and not found[2]
    assert not caplog.records, "The worker's own clock should have ended it."
    assert colours_of("a.py", ["pass"]) == [[(0, 4, "keyword")]]


def test_a_worker_that_hangs_is_replaced(stalling_lexer, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(workers, "KILL_SECONDS", 0.01)
        assert colours_of("A.java", STALLING_LINES) == [[], [], []]
    assert colours_of("a.py", ["pass"]) == [[(0, 4, "keyword")]]


def test_markdown_runs_nothing_and_fetches_nothing_from_elsewhere():
    document = preview(
        "a.md",
        "# Title\n<script>x</script> <img src=x onerror=y> \u202e\n\n"
        "[a](javascript:x) [b](JaVaScRiPt&colon;x) [c](data:image/png;base64,AA) [d](//example.com) <tel:1>\n"
        "![<e>](https://example.com/e.png) ![f](//example.com/f.png) ![g](data:image/png;base64,AA)\n"
        "[![](https://example.com/h.png)](https://example.com/) ![i](i%20.png) [j](/app/sign-out?x)\n\n"
        "| k |\n|--:|\n| 1 |\n\n```unseen\ncode\n```",
    ).document
    assert re.findall(r'(?:href|src)="([^"]*)"', document) == [
        "https://example.com/",
        "/image?path=/docs/i%20.png",
        "/page?path=/app/sign-out",
    ]
    assert "<h2>Title</h2>" in document and '<td class="align-right">' in document
    assert not re.search("<script|<e>|<img src=x|style=|unseen|\u202e", document)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.md", f"[a]: http://example.com/{'x' * 1900}\n\n" + "[a] " * 3000), ("a.txt", "a\x01" * 60_000)],
    ids=["references", "escapes"],
)
def test_a_small_file_makes_no_huge_page(name, text):
    shown = preview(name, text)
    assert shown.document is None and 0 < sum(map(len, shown.lines)) < 1_000_000


def test_only_raster_content_is_served_as_an_image():
    reply = image_response(b"\x89PNG\r\n\x1a\n<script>")
    assert (reply["Content-Type"], reply["X-Content-Type-Options"]) == ("image/png", "nosniff")
    assert reply["Content-Security-Policy"] == "default-src 'none'; sandbox"
    for other in (b"<svg onload='x'/>", b"BMW is a word, and this is text.", b"GIF89a is a format", b""):
        with pytest.raises(SpaceError, match="isn't a PNG"):
            image_response(other)
