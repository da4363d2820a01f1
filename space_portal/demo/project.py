"""The files that the demo's task writes: a program that sums up expenses."""

EXPENSES = """\
date,category,note,amount
2025-01-06,Travel,Train to the workshop,84.50
2025-01-09,Software,Editor licence,19.99
2025-01-21,Meals,Team lunch,112.40
2025-02-03,Hardware,Second monitor,239.00
2025-02-11,Software,Error tracking,29.00
2025-02-18,Travel,Taxi from the station,18.35
2025-03-04,Meals,Coffee with a customer,8.70
2025-03-17,Books,Database internals,46.90
"""

APRIL = """\
2025-04-02,Travel,Flight to the conference,312.15
2025-04-03,Meals,Conference dinner,64.10
2025-04-22,Software,Build minutes,140.20
"""

MONEY = '''\
"""Amounts are whole cents, so that sums are exact."""

from decimal import Decimal


def to_cents(text):
    return int(Decimal(text.strip()) * 100)


def show(cents):
    return f"{cents // 100:,}.{cents % 100:02}"
'''

MONEY_BY_DIGITS = '''\
"""Amounts are whole cents, so that sums are exact."""


def to_cents(text):
    whole, _, fraction = text.strip().partition(".")
    return int(whole + fraction.ljust(2, "0")[:2])


def show(cents):
    return f"{cents // 100:,}.{cents % 100:02}"
'''

_TOTALS = '''\
"""Totals by category, as a Markdown table."""

import csv
from collections import Counter

from tally.money import show, to_cents


def totals(lines):
    found = Counter()
    for row in csv.DictReader(lines):
        found[row["category"]] += to_cents(row["amount"])
    return dict(found.most_common())


'''

REPORT = (
    _TOTALS
    + """\
def table(totals):
    lines = ["| Category | Spent |", "|---|--:|"]
    for category, cents in totals.items():
        lines.append(f"| {category} | {show(cents)} |")
    return "\\n".join(lines)
"""
)

REPORT_WITH_SHARES = (
    _TOTALS
    + """\
def table(totals):
    overall = sum(totals.values())
    lines = ["| Category | Spent | Share |", "|---|--:|--:|"]
    for category, cents in totals.items():
        lines.append(f"| {category} | {show(cents)} | {cents / overall:.0%} |")
    lines.append(f"| **Total** | **{show(overall)}** | |")
    return "\\n".join(lines)
"""
)

CHART = '''\
"""A bar chart as a PNG, with nothing but the standard library."""

import struct
import zlib

WIDTH, BAR, GAP = 360, 22, 12
PAPER = bytes.fromhex("f6f7f9")
INKS = [bytes.fromhex(ink) for ink in ("4353d9", "2a9d8f", "e9a23b", "d1495b", "7b8496")]


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def bars(values):
    rows = [PAPER * WIDTH] * GAP
    for number, value in enumerate(values):
        length = (WIDTH - 2 * GAP) * value // max(values)
        bar = PAPER * GAP + INKS[number % len(INKS)] * length + PAPER * (WIDTH - GAP - length)
        rows += [bar] * BAR + [PAPER * WIDTH] * GAP
    header = struct.pack(">IIBBBBB", WIDTH, len(rows), 8, 2, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\\0" + row for row in rows))
    return b"\\x89PNG\\r\\n\\x1a\\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
'''

MAIN = """\
from pathlib import Path

from tally.chart import bars
from tally.report import table, totals

with open("data/expenses.csv", newline="") as lines:
    spent = totals(lines)

Path("REPORT.md").write_text(f"# Expenses\\n\\n{table(spent)}\\n")
Path("chart.png").write_bytes(bars(list(spent.values())))
print(table(spent))
"""

TESTS = """\
import unittest

from tally.money import show, to_cents
from tally.report import table, totals


class Tally(unittest.TestCase):
    def test_whole_amounts(self):
        self.assertEqual(to_cents("239.00"), 23900)

    def test_showing(self):
        self.assertEqual(show(123405), "1,234.05")

    def test_totals_are_exact(self):
        lines = ["category,amount", "Software,19.99", "Software,29.00"]
        self.assertEqual(totals(lines), {"Software": 4899})

    def test_table(self):
        self.assertIn("| Books | 46.90 |", table({"Books": 4690}))
"""

README = """\
# tally

Sums up `data/expenses.csv` by category, into `REPORT.md` and `chart.png`.

| To | Run |
|---|---|
| Write the report | `python3 -m tally` |
| Test it | `python3 -m unittest` |

This project is Space Portal's **demo**. A script wrote it, and broke a test on the way.
"""
