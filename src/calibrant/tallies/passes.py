"""One pass over a source's blocks, on this machine's cores or on Dask workers."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby

from calibrant import progress
from calibrant.errors import only_some_rows
from calibrant.formats.base import Block
from calibrant.formats.parts import Share, Tables
from calibrant.formats.table import Table
from calibrant.numerics.threads import in_order
from calibrant.runtime.cluster import in_order_on
from calibrant.runtime.tuning import keep_freed_memory

type Work[T] = Callable[[Table, tuple[int, int]], T]
"""It is given a block, and the numbers of its share and of it in that."""
type Total[T] = Callable[[Iterable[T]], T]


def one_pass[T](
    tables: Tables, work: Work[T], total: Total[T], doing: str, scheduler: str | None = None
) -> T:
    """Each share's results are added, and then the shares', so where they ran cannot matter."""
    keep_freed_memory()
    progress.stage(f"{doing} {tables.name}", tables.size.rows)

    def remotely(address: str) -> Iterator[T]:
        for result, rows in in_order_on(
            address, partial(_share, work, total), enumerate(tables.shares)
        ):
            progress.advance(rows)
            yield result

    def here() -> Iterator[T]:
        blocks = (
            ((number, place), block)
            for number, share in enumerate(tables.shares)
            for place, block in enumerate(share())
        )
        done = in_order(lambda item: (item[0][0], _block(work, *item)), blocks)
        for _, results in groupby(done, key=lambda result: result[0]):
            yield total(_advancing(result for _, result in results))

    with only_some_rows():
        return total(remotely(scheduler) if scheduler and tables.files else here())


def _advancing[T](results: Iterable[tuple[T, int]]) -> Iterator[T]:
    for result, rows in results:
        progress.advance(rows)
        yield result


def _block[T](work: Work[T], numbers: tuple[int, int], block: Block) -> tuple[T, int]:
    table = block()
    return work(table, numbers), table.frame.height


def _share[T](work: Work[T], total: Total[T], numbered: tuple[int, Share]) -> tuple[T, int]:
    (number, share), rows = numbered, 0

    def results() -> Iterator[T]:
        nonlocal rows
        for place, block in enumerate(share()):
            result, height = _block(work, (number, place), block)
            rows += height
            yield result

    return total(results()), rows
