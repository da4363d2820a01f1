"""Reads the machine's own apt sources, and picks those that serve its distribution."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

_ROLLING_NAMES = {"oldoldstable", "oldstable", "stable", "testing", "unstable", "sid"}
_POCKETS = {"", "updates", "security"}
# The options that decide whether a source is believed. The rest only narrow what it offers.
_TRUST_OPTIONS = ("signed-by", "trusted", "check-valid-until", "check-date", "allow-insecure")
_ONE_LINE = re.compile(r"deb\s+(?:\[(?P<options>[^\]]*)\]\s*)?(?P<uri>\S+)\s+(?P<suite>\S+)\s+(?P<rest>.*)")


@dataclass(frozen=True)
class Source:
    uri: str
    suite: str
    components: tuple[str, ...]
    options: tuple[tuple[str, str], ...] = ()

    def stanza(self) -> str:
        # apt reads file: sources in place, and so would download nothing.
        uri = re.sub(r"^file:", "copy:", self.uri)
        fields = [("Types", "deb"), ("URIs", uri), ("Suites", self.suite)]
        fields += [("Components", " ".join(self.components)), *self.options]
        return "".join(f"{name}: {value}\n" for name, value in fields)


def read_sources(main_list: Path, parts: Path) -> list[Source]:
    """Lines and files that can't be understood are passed over, so that one of them spoils nothing else."""
    found: list[Source] = []
    for path in [main_list, *sorted(parts.glob("*.list")), *sorted(parts.glob("*.sources"))]:
        try:
            text = path.read_text(errors="replace")
        except OSError:
            continue
        found += _from_stanzas(text) if path.suffix == ".sources" else _from_lines(text)
    return found


def of_distribution(sources: Iterable[Source], codename: str, components: tuple[str, ...]) -> list[Source]:
    """The sources that may carry the release itself. Third parties look the same, so some slip through."""
    usable = [
        source for source in sources if "main" in source.components and not source.uri.startswith("cdrom:")
    ]
    # Vendors often call their only suite `stable`. Debian's comes with `stable-updates` or `stable-security`.
    pocketed = {source.suite.partition("-")[0] for source in usable if "-" in source.suite}
    releases = {codename} | (pocketed & _ROLLING_NAMES)
    if not any(source.suite in releases for source in usable):
        releases = _ROLLING_NAMES
    chosen: dict[tuple[str, str], Source] = {}
    for source in usable:
        release, _, pocket = source.suite.partition("-")
        if release in releases and pocket in _POCKETS:
            chosen.setdefault((source.uri.rstrip("/"), source.suite), replace(source, components=components))
    return list(chosen.values())


def with_suite(sources: Iterable[Source], suite: str) -> list[Source]:
    """Another suite from the same archives."""
    archives = {source.uri: source for source in sources if "-" not in source.suite}
    return [replace(source, suite=suite) for source in archives.values()]


def _from_lines(text: str) -> Iterator[Source]:
    for line in text.splitlines():
        if entry := _ONE_LINE.fullmatch(re.sub(r"(^|\s)#.*", "", line).strip()):
            pairs = (option.partition("=") for option in (entry["options"] or "").split())
            options = {name.lower(): value.replace(",", " ") for name, _, value in pairs}
            yield Source(entry["uri"], entry["suite"], tuple(entry["rest"].split()), _trust(options))


def _from_stanzas(text: str) -> Iterator[Source]:
    for stanza in re.split(r"\n\s*\n", re.sub(r"(?m)^#.*\n?", "", text)):
        pairs = re.findall(r"(?m)^([\w-]+):(.*(?:\n[ \t].*)*)", stanza)
        fields = {name.lower(): value.strip(" \t") for name, value in pairs}
        disabled = fields.get("enabled", "").lower() in {"no", "false", "off", "0"}
        if disabled or "deb" not in fields.get("types", "").split():
            continue
        for uri in fields.get("uris", "").split():
            for suite in fields.get("suites", "").split():
                yield Source(uri, suite, tuple(fields.get("components", "").split()), _trust(fields))


def _trust(options: dict[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple((name, options[name]) for name in _TRUST_OPTIONS if name in options)
