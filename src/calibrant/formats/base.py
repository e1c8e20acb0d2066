"""What a file format must say about itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, ClassVar

from calibrant.formats.names import find
from calibrant.formats.source import Source
from calibrant.formats.table import Table


@dataclass(frozen=True)
class Wanted:
    """What to take from a file."""

    names: Sequence[str]
    """Names, patterns or lists of columns. They also find the header, if that has to be found."""
    sheet: str | None = None
    whole: bool = False
    """Every column is needed, and every cell as it was written."""
    sample: bool = False
    """The first few thousand rows would do."""

    def places(self, header: list[str], source: Source) -> Sequence[int]:
        """The places of the columns to read. A name that is not in the header is refused."""
        named = sorted({i for name in self.names for i in find(header, name, source.name)})
        return range(len(header)) if self.whole else named

    def among(self, header: list[str], source: Source) -> list[str]:
        """The columns to read."""
        return [header[place] for place in self.places(header, source)]


class Format:
    """A kind of file that holds a table. To add one, see docs/development.md."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    """The endings of names that `write` serves. With none, the format is only read."""
    options: ClassVar[tuple[str, ...]] = ()
    """The column options that only this format takes."""
    is_text: ClassVar[bool] = False
    """Whether its cells have no types."""
    score_column: ClassVar[str | None] = None
    """The name that its one column gets, if it has no header."""

    def detect(self, source: Source) -> bool:
        """Whether the file is of this format, by its content: `source.start` is its first bytes."""
        raise NotImplementedError

    def read(self, source: Source, wanted: Wanted) -> Table:
        """The file's table, with at least the wanted columns."""
        raise NotImplementedError

    def write(self, table: Table, file: IO[bytes], suffix: str) -> None:
        """Raise `ValueError` for a column that the format cannot hold."""
        raise NotImplementedError
