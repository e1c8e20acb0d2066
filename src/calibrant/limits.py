"""Sizes past which input is tallied, or refused. The README states them."""

from calibrant.errors import InputError

EXACT_ROWS = 5_000_000  # a larger source is tallied
EXACT_SCORES = 100_000_000  # rows × classes
BLOCK_ROWS = 1 << 19  # how much of it is read at a time
BLOCK_VALUES = 1 << 22
BLOCK_BYTES = 1 << 23

ROWS = 200_000_000  # in memory
SCORES = 1_000_000_000
SUMS = 20_000_000  # in a tally
CASES = 10**15  # the sum of the counts
CLASSES = 50_000
MATRIX_CLASSES = 1_000
BINS = 1_000
SLICES = 50_000
SEARCHED = 100  # columns
TEXT_BYTES = 2 << 30  # after decompression
CONFIG_BYTES = 1 << 20
CALIBRATOR_BYTES = 64 << 20
SWEEP_POINTS = 1_000
BATCH_FILES = 20_000


def at_most(size: int, limit: int, what: str, advice: str = "") -> None:
    if size > limit:
        raise InputError(f"{size:,} {what} is past the limit of {limit:,}. {advice}".strip())


def at_most_parts(size: int, role: str) -> None:
    """`role` is "slice" or "period"."""
    advice = {
        "slice": "Slice by a column with fewer values, or cut numbers into ranges with --bands.",
        "period": "Give --every a longer time.",
    }
    at_most(size, SLICES, f"{role}s", advice[role])


def is_large(rows: int, scores: int) -> bool:
    return rows > EXACT_ROWS or scores > EXACT_SCORES


def block_rows(width: int) -> int:
    """How many rows to read at a time, if each has so many values."""
    return max(1, min(BLOCK_ROWS, BLOCK_VALUES // max(width, 1)))
