"""Hosts, paths and addresses, as portal and node both judge them. Nothing here dials or looks up."""

import posixpath
import random
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from urllib.parse import unquote

import pytest

from space_runtime.egress import AddressRefused, AddressRules, BadHost, Place, Rule, normal_host


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" HTTPS://me:p@ss@API.Example.com./v1?a=b ", "api.example.com"),
        ("bücher.example:8443", "xn--bcher-kva.example:8443"),
        ("faß.example", "xn--fa-hia.example"),
        ("a\u3002example", "a.example"),
        (".example.com", "*.example.com"),
        ("postgres://db.example.com/app", "db.example.com:5432"),
        ("git@code.example.com:team/app.git", "code.example.com:22"),
        ("http://example.com\\@other.example", "example.com"),
        ("2001:DB8:0::1", "[2001:db8::1]"),
        ("[2001:db8::1]:5432", "[2001:db8::1]:5432"),
    ],
)
def test_hosts_as_people_paste_them(typed, meant):
    assert str(Place.parse(typed)) == meant


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "*",
        "*.com",
        "a.*.com",
        "a..b",
        "a b",
        "a:0",
        "a:65536",
        "0x7f.1",
        "2130706433",
        "010.0.0.1",
        "[::1%lo]",
    ],
)
def test_what_is_no_host(typed):
    with pytest.raises(BadHost):
        Place.parse(typed)


def test_any_text_is_refused_or_has_one_stable_form():
    chance, accepted = random.Random(1), 0
    parts = [
        *"aZ09.-_:*/@[]% \n\0ßİ\u3002\uff11\u00ad\u200d\ud800",
        "xn--",
        "example",
        ".com",
        "::",
        "1.2.3.4",
        "//",
    ]
    for _ in range(8000):
        with suppress(BadHost):
            place = Place.parse("".join(chance.choices(parts, k=chance.randint(1, 6))))
            accepted += 1
            try:
                assert str(place).isascii() and Place.parse(str(place)) == place
            except BadHost:
                pytest.fail(f"{place} is not accepted again")
    assert accepted > 500


def test_a_wildcard_covers_only_what_is_below_it():
    place = Place.parse("*.example.com")
    hosts = ["a.example.com", "A.b.Example.com.", "example.com", "badexample.com", "a.example.com.evil.test"]
    assert [place.covers(normal_host(host), 443) for host in hosts] == [True, True, False, False, False]
    assert not place.covers("a.example.com", 22)


def test_no_allowed_path_leaves_its_folder_however_a_server_reads_it():
    chance, allowed = random.Random(2), 0
    rule = Rule(Place("a.example"), paths=("/open",))
    parts = [
        "/",
        "/",
        "/open",
        "x",
        ".",
        "..",
        "%2e",
        "%2E",
        "%252e",
        "%2f",
        "%5c",
        "\\",
        ";",
        "%3b",
        "%20",
        "%00",
        "%3f",
    ]
    for _ in range(8000):
        path = "/open" + "".join(chance.choices(parts, k=chance.randint(0, 6)))
        if not rule.allows_request("a.example", 443, "GET", path + "?/../.."):
            continue
        allowed += 1
        for read in (path, unquote(path), unquote(unquote(path))):
            for each in (read, read.replace("\\", "/"), read.partition("?")[0]):
                bare = "/".join(segment.partition(";")[0] for segment in each.split("/"))
                assert f"{posixpath.normpath(bare)}/".startswith("/open/"), path
    assert allowed > 1000


def test_a_star_stands_for_part_of_one_segment():
    rule = Rule(Place("a.example"), paths=("/repos/*/app-*",))
    paths = ["/repos/me/app-1/x", "/repos/me/you/app-1", "/repos//app-1", "/repos/me"]
    assert [rule.allows_request("a.example", 443, "GET", path) for path in paths] == [
        True,
        False,
        False,
        False,
    ]


def spellings(address):
    number = int(IPv4Address(address))
    carried = [0xFFFF << 32 | number, 0x64FF9B << 96 | number, 0x2002 << 112 | number << 80, number]
    return [address, *(str(IPv6Address(each)) for each in carried)]


def test_no_spelling_of_an_inner_address_is_public():
    chance = random.Random(3)
    for prefix in [
        "0.0",
        "10.9",
        "100.64",
        "127.0",
        "169.254",
        "172.31",
        "192.168",
        "198.18",
        "224.0",
        "255.255",
    ]:
        for _ in range(20):
            for address in spellings(f"{prefix}.{chance.randrange(256)}.{chance.randrange(256)}"):
                with pytest.raises(AddressRefused):
                    AddressRules(resolver=lambda host, address=address: ["8.8.8.8", address]).resolve(
                        "a.example", 443
                    )


@pytest.mark.parametrize(
    "address",
    [*spellings("169.254.169.254"), "169.254.170.2", "100.100.100.200", "168.63.129.16", "fd00:ec2::254"],
)
def test_not_even_the_operator_opens_a_metadata_address(address):
    with pytest.raises(AddressRefused, match="metadata"):
        AddressRules((Place("a.example"),), resolver=lambda host: [address]).resolve("a.example", 80)


def test_the_operator_opens_one_name_and_port():
    rules = AddressRules((Place("db.example", 5432),), resolver=lambda host: ["10.0.0.5"])
    assert rules.resolve("db.example", 5432) == ["10.0.0.5"]
    for host, port in [("db.example", 22), ("other.example", 5432), ("10.0.0.5", 5432), ("localhost", 5432)]:
        with pytest.raises(AddressRefused):
            rules.resolve(host, port)


def test_a_path_is_bounded_before_it_is_read():
    rule = Rule(Place("a.example"), paths=("/open",))
    tails = ["/a" * 200, "/" * 300, "/" + "%2f" * 300, "/" + "a" * 9000]
    assert [rule.allows_request("a.example", 443, "GET", f"/open{tail}") for tail in tails] == [
        True,
        *[False] * 3,
    ]
