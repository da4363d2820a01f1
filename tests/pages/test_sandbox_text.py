"""Whatever a sandbox calls a file or prints, it stays text, and a page stays small."""

import html
import re

import pytest

HTMX = {"HX-Request": "true"}
MARKUP = """<x-evil a="'>{{ 7 }}"""


@pytest.fixture
def shell(api, session):
    def run(command, **options):
        result = api.post(f"/sessions/{session}/commands", json={"command": command, **options}).json()
        assert result.get("exit_code") == 0, result
        return result

    return run


@pytest.fixture
def view(owner, session):
    def get(address, status=200):
        address = address if address.startswith("/") else f"/app/sessions/{session}/{address}"
        reply = owner.get(address, headers=HTMX)
        assert reply.status_code == status, reply.text
        return reply.text

    return get


def links(text, containing):
    found = map(html.unescape, re.findall(r'(?:href|hx-get)="(/app/[^"]*)"', text))
    return sorted({link for link in found if containing in link})


def test_names_contents_output_and_errors_stay_text(api, session, owner, shell, view):
    api.patch(f"/sessions/{session}", json={"name": MARKUP, "labels": {MARKUP: MARKUP}})
    snapshot = api.post(f"/sessions/{session}/snapshots", json={"name": MARKUP}).json()["id"]
    script = r"""n="$M"$'\n\xff\xe2\x80\xae'; mkdir "d$n"; echo "$n" | tee "$n"; ln -s "$n" "l$n" # <x-evil"""
    command = shell(script, env={"M": MARKUP})
    later = api.post(f"/sessions/{session}/snapshots", json={"name": MARKUP}).json()["id"]

    listings = [view("files"), view(f"snapshots/{later}/files"), view(f"changes?from={snapshot}")]
    followed = [view(link) for text in listings for link in links(text, "x-evil")]
    assert len(followed) == 15
    for text in listings + followed:
        assert r"\xff\u202e" in text
    others = [
        view(each) for each in ("status", "details", "snapshots", "commands", "rename", "delete", "/app/")
    ]
    others += [view(each) for each in ("labels", "/app/sessions", "/app/start")]
    others += [view(f"/app/sessions/bulk?action=delete&session={session}")]
    others += [view(f"compare{part}?from={snapshot}") for part in ("", "/inline", "/commands", "/pick")]
    others += [view(f"snapshots/{snapshot}/{action}") for action in ("rewind", "fork", "delete")]
    others += [view(f"commands?id={command['id']}"), view("files?path=<x-evil%FF", 404)]
    others += [owner.get(f"/app/sessions/{session}").text]
    for text in listings + followed + others:
        assert "&lt;x-evil" in text
        assert "<x-evil" not in text and "\u202e" not in text and """a="'""" not in text


def test_large_things_are_cut_and_say_so(api, session, shell, view):
    before = api.post(f"/sessions/{session}/snapshots", json={}).json()["id"]
    flood = shell(
        "mkdir -p big/many; seq 100000 | tee big/lines; truncate -s 2G big/holes;"
        "head -c 900000 /dev/zero | tr '\\0' x > big/wide; touch big/many/{1000..1249}"
    )
    for address, says in {
        "files?path=big/lines": "Only the start of this file",
        "files?path=big/wide": "Only the start of this file",
        "files?path=big/holes": "isn't text",
        f"commands?id={flood['id']}": "This is the last 64.0",
        f"changes?from={before}&path=big": "Loading",
        f"compare/file?from={before}&path=big/lines": "Show more lines",
        f"compare/file?from={before}&path=big/wide": "898,000 more characters",
        f"compare/file?from={before}&path=big/holes": "too large to compare",
    }.items():
        text = view(address)
        assert says in text and len(text) < 1_000_000, address

    for address in ("files?path=big/many", f"changes?from={before}&path=big/many"):
        names = []
        while address:
            text = view(address)
            names += re.findall(r"<bdi>(?:/home/user/big/many/)?(\d+)</bdi>", text)
            following = re.search(r'href="([^"]*)">Next', text)
            address = following and html.unescape(following[1])
        assert names == [str(number) for number in range(1000, 1250)]


def test_a_change_of_line_ends_or_mode_alone_can_be_seen(api, session, shell, view):
    shell("mkdir quiet; echo a > quiet/ends; echo b > quiet/mode")
    api.post(f"/sessions/{session}/snapshots", json={})
    shell(r"printf 'a\r\n' > quiet/ends; chmod 700 quiet/mode")
    text = "".join(map(view, links(view("changes?path=quiet"), "/compare/file")))
    assert "Only the line endings changed from LF to CRLF" in text and "from 644 to 700" in text


@pytest.mark.parametrize(
    ("address", "field"),
    [("files?path=%00", "path"), ("changes?from=soon", "from"), ("snapshots?cursor=x%FF", "cursor")],
)
def test_a_bad_address_names_its_field(view, address, field):
    assert f"{field}: " in view(address, 400)
