"""Summaries on a terminal."""

import re

import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from trendscan.report.wording import Summary, Table, reading

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
PIPED_WIDTH = 100
MOST_ROWS, FIRST_ROWS, LAST_ROWS = 40, 20, 5


def plain(text: str, style: str = "") -> Text:
    """Users' text stays text: neither markup nor escape sequences."""
    return Text(CONTROL.sub(" ", text), style)


def console(stderr: bool = False) -> Console:
    found = Console(stderr=stderr, highlight=False)
    found.width = min(found.width, 120) if found.is_terminal else PIPED_WIDTH
    return found


def print_table(out: Console, table: Table) -> None:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, name in enumerate(table.header):
        drawn.add_column(plain(name), justify="right" if number else "left", overflow="fold")
    rows, note = table.rows, table.note
    if len(rows) > MOST_ROWS:
        rows = [*rows[:FIRST_ROWS], ["..."], *rows[-LAST_ROWS:]]
        note = f"{note} {len(rows) - 1} rows are shown here; --report or --output gives the rest."
    for row in rows:
        drawn.add_row(*map(plain, row))
    out.print()
    if table.title:
        out.print(plain(table.title, "bold"))
    out.print(drawn)
    if note:
        out.print(plain(note.strip(), "dim"))


def print_summary(result: xr.Dataset, summary: Summary, stderr: bool = False) -> None:
    out = console(stderr)
    out.print(plain(summary.title, "bold"))
    for line in filter(None, (result.attrs.get("description"), reading(result))):
        out.print(plain(line, "dim"))
    out.print()
    out.print(plain(summary.verdict, "bold"))
    for finding in summary.findings:
        out.print(plain(finding))
    for table in summary.tables:
        print_table(out, table)
