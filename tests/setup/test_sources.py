from space_runtime.setup.apt import complaints
from space_runtime.setup.sources import of_distribution, read_sources, with_suite


def chosen(tmp_path, files, codename="bookworm"):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return of_distribution(read_sources(tmp_path / "main", tmp_path), codename, ("main",))


def places(sources):
    return [(source.uri, source.suite) for source in sources]


def test_only_the_release_itself_is_taken_from_a_list(tmp_path):
    sources = chosen(
        tmp_path,
        {
            "main": """
                deb cdrom:[Debian GNU/Linux 12]/ bookworm main
                deb [ arch=amd64 signed-by=/a.gpg,/b.gpg ] http://mirror.test/debian bookworm main # mine
                deb http://mirror.test/debian/ bookworm main
                deb-src http://source.test/debian bookworm main
                # deb http://old.test/debian bookworm main
                deb http://mirror.test/security bookworm-security main
                deb http://mirror.test/debian bookworm-backports main
                this is no source at all
            """,
            "vendors.list": """
                deb http://browser.test/ stable main
                deb http://containers.test/ bookworm stable
                deb http://database.test/ bookworm-pgdg main
                deb http://flat.test/ ./
            """,
            "off.list.disabled": "deb http://off.test/ bookworm main",
        },
    )
    assert places(sources) == [
        ("http://mirror.test/debian", "bookworm"),
        ("http://mirror.test/security", "bookworm-security"),
    ]
    assert sources[0].stanza().endswith("Components: main\nsigned-by: /a.gpg /b.gpg\n")
    assert places(with_suite(sources, "trixie")) == [("http://mirror.test/debian", "trixie")]


def test_stanzas_keep_an_embedded_key(tmp_path):
    key = "\n -----BEGIN PGP PUBLIC KEY BLOCK-----\n .\n abc\n -----END PGP PUBLIC KEY BLOCK-----"
    text = (
        "Types: deb deb-src\n# a comment\nURIs: mirror+file:/etc/mirrors\nSuites: trixie trixie-updates\n"
        f"Components: main\nSigned-By:{key}\n\n"
        "Enabled: no\nTypes: deb\nURIs: http://off.test/\nSuites: trixie\nComponents: main\n"
    )
    sources = chosen(tmp_path, {"debian.sources": text}, "trixie")
    assert [source.suite for source in sources] == ["trixie", "trixie-updates"]
    assert "URIs: mirror+file:/etc/mirrors\n" in sources[0].stanza()
    assert sources[0].stanza().endswith(f"{key}\n")


def test_stable_is_served_beside_a_vendor_that_names_the_release(tmp_path):
    text = """
        deb http://vendor.test/ bookworm main
        deb http://mirror.test/ stable main
        deb http://mirror.test/ stable-updates main
    """
    assert ("http://mirror.test/", "stable") in places(chosen(tmp_path, {"main": text}))


def test_a_machine_that_follows_sid_is_served(tmp_path):
    assert places(chosen(tmp_path, {"main": "deb http://mirror.test/ sid main"})) == [
        ("http://mirror.test/", "sid")
    ]


def test_passwords_never_reach_an_error():
    said = complaints("E: Failed to fetch https://me@work:s3cret@mirror.test/pool/a.deb 401")
    assert said == "E: Failed to fetch https://mirror.test/pool/a.deb 401"
