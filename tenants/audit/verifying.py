"""Checking a chain, in the database or in an export."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO
from uuid import UUID

from tenants.audit.chain import GENESIS, digest_of, published
from tenants.audit.searching import oldest_first
from tenants.errors import Invalid
from tenants.models import AuditEntry

MAX_LINE_BYTES = 2**22
_CHECKPOINT = re.compile(r"([0-9]{1,18}):([0-9a-f]{64})")


@dataclass(frozen=True)
class Verdict:
    """`checkpoint` names the last entry that is sound."""

    entries: int
    checkpoint: str | None
    problem: str | None = None
    # Entries that a filtered export leaves out.
    skipped: int = 0

    @property
    def intact(self) -> bool:
        return self.problem is None


def verify_tenant(tenant_id: UUID, checkpoint: str = "") -> Verdict:
    entries = oldest_first(AuditEntry.objects.filter(tenant_id=tenant_id))
    return _verify(map(published, entries), checkpoint, whole=True)


def verify_export(file: BinaryIO, checkpoint: str = "", *, whole: bool = True) -> Verdict:
    return _verify(_lines(file), checkpoint, whole=whole)


def _lines(file: BinaryIO) -> Iterator[Any]:
    while line := file.readline(MAX_LINE_BYTES):
        if text := line.decode("utf-8-sig").strip():
            yield json.loads(text)


def _verify(entries: Iterable[dict[str, Any]], checkpoint: str, *, whole: bool) -> Verdict:
    wanted = _CHECKPOINT.fullmatch(checkpoint.strip().lower())
    if checkpoint.strip() and not wanted:
        raise Invalid("checkpoint: Give one as it was shown, NUMBER:DIGEST.", field="checkpoint")
    count, number, digest, met = 0, 0, GENESIS, wanted is None
    problem = None
    try:
        for entry in entries:
            if problem := _fault(entry, number, digest, whole=whole):
                break
            if wanted and entry["number"] == int(wanted[1]) and not (met := entry["digest"] == wanted[2]):
                problem = f"Entry {wanted[1]} is not the checkpoint's: the log up to it was rewritten."
                break
            count, number, digest = count + 1, entry["number"], entry["digest"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        problem = f"What follows entry {number} can't be read as an entry."
    if wanted and not (met or problem):
        problem = f"The checkpoint's entry, {wanted[1]}, is missing: the log ends at {number}."
    return Verdict(count, f"{number}:{digest}" if number else None, problem, number - count)


def _fault(entry: dict[str, Any], last_number: int, last_digest: str, *, whole: bool) -> str | None:
    number, follows = entry["number"], entry["number"] == last_number + 1
    content = {name: value for name, value in entry.items() if name not in ("previous", "digest")}
    if digest_of(content, entry["previous"]) != entry["digest"]:
        return f"The entry after {last_number} was changed: it doesn't match its digest."
    if number <= last_number:
        return f"Entry {number} is out of order."
    if whole and not follows:
        return f"Entry {last_number + 1} is missing."
    if follows and entry["previous"] != last_digest:
        return f"Entry {number} doesn't follow from entry {last_number}, so one of them was replaced."
    return None
