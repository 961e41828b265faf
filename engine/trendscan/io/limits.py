"""Size limits, checked before the memory is asked for."""

from trendscan.errors import InputError

FILE_BYTES = 200_000_000
WORKBOOK_BYTES = 100_000_000
TABLE_LINES = 5_000_000
TABLE_COLUMNS = 20_000
TABLE_CELLS = 50_000_000
SHEET_CELLS = 5_000_000
ARRAY_VALUES = 100_000_000


def check_size(size: int, limit: int, what: str, remedy: str) -> None:
    """Refuse a size beyond its limit, stating the limit."""
    if size > limit:
        raise InputError(f"over the limit of {limit:,} {what}; {remedy}")
