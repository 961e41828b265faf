"""The lines of a text, held as one buffer so that long tables need no loop over rows."""

import re

import numpy as np

from trendscan.errors import InputError
from trendscan.io import limits

SMALLER = "split the file, or convert it to NetCDF"
COMMENTS = ("#", "%", "!", "//", '"#')
_COMMENT_LINE = re.compile(rb'\n[ \t]*(?:[#%!]|//|"#)')
_QUOTED_CELL = re.compile(rb'(?<![^\n,;\t])"(?:[^"]|""){0,2000}"(?![^\n,;\t])')


class Lines:
    """Lines numbered from 0. A quoted cell that spans lines is joined into one."""

    def __init__(self, text: str) -> None:
        content = text.lstrip("\ufeff").rstrip("\x1a\0").encode(errors="replace")
        if b"\0" in content:
            raise InputError("it holds NUL characters; if it is text, set encoding= (--encoding)")
        if b"\r" in content:
            content = (
                content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            )
        self._index(content + b"\n")
        if self.has_quotes and (self.count('"') % 2).any():
            self._index(_QUOTED_CELL.sub(lambda cell: cell[0].replace(b"\n", b" "), self._content))
        longest = int(self.lengths.max())
        limits.check_size(longest, 25 * limits.TABLE_COLUMNS, "characters in a line", SMALLER)

    def _index(self, content: bytes) -> None:
        self._content, self._bytes = content, np.frombuffer(content, np.uint8)
        breaks = self._bytes == ord("\n")
        limits.check_size(int(np.count_nonzero(breaks)), limits.TABLE_LINES, "lines", SMALLER)
        self._ends = np.flatnonzero(breaks)
        self._starts = np.append(0, self._ends[:-1] + 1)
        self.lengths = self._ends - self._starts
        self.has_quotes = b'"' in content

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, line: int) -> str:
        return self._content[self._starts[line] : self._ends[line]].decode()

    def count(self, character: str) -> np.ndarray:
        """Return how often an ASCII character occurs in each line."""
        return self._per_line(self._bytes == ord(character))

    def count_words(self) -> np.ndarray:
        """Return the number of blank-separated words in each line."""
        ink = self._bytes > ord(" ")
        ink[1:] &= ~ink[:-1]
        return self._per_line(ink)

    def _per_line(self, flags: np.ndarray) -> np.ndarray:
        return np.add.reduceat(flags.view(np.uint8), self._starts, dtype=np.int32)

    def with_numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the lines that hold a digit: the plain ones, and those that start as comments."""
        digits = self._bytes - np.uint8(ord("0")) < 10
        numbered = np.logical_or.reduceat(digits, self._starts)
        marked = np.zeros_like(numbered)
        if any(mark[:1].encode() in self._content for mark in COMMENTS):
            marked[self.starting_with(_COMMENT_LINE)] = True
        return np.flatnonzero(numbered & ~marked), np.flatnonzero(numbered & marked)

    def starting_with(self, pattern: re.Pattern[bytes]) -> np.ndarray:
        """Return the lines that match a pattern, which begins with the line break before them."""
        found = [line.start() for line in pattern.finditer(b"\n" + self._content)]
        return np.searchsorted(self._starts, found)

    def join(self, lines: np.ndarray) -> bytes:
        """Return some lines, in increasing order, as UTF-8."""
        jumps = np.flatnonzero(np.diff(lines) > 1)
        starts = self._starts[np.append(lines[0], lines[jumps + 1])]
        ends = self._ends[np.append(lines[jumps], lines[-1])] + 1
        return b"".join(self._content[a:b] for a, b in zip(starts, ends, strict=True))
