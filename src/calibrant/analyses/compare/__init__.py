"""Two models side by side."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from calibrant.analyses.base import Analysis, bins_option, column_option, seed_option
from calibrant.data.options import option

if TYPE_CHECKING:
    from calibrant.analyses.compare.result import CompareResult
    from calibrant.data.dataset import Dataset


@dataclass(frozen=True, kw_only=True)
class Compare(Analysis):
    """Give each figure's difference, B − A, with its interval. --fail-if reads the differences."""

    kind = "compare"
    common = ("id",)
    inputs = ("a", "b")

    id: str | None = column_option("id")
    cutoff: tuple[float, ...] = option(
        (), "Report what this cutoff keeps in each file. May be repeated."
    )
    bins: int = bins_option()
    seed: int = seed_option()

    def result_type(self) -> type[CompareResult]:
        from calibrant.analyses.compare.result import CompareResult

        return CompareResult

    def run(self, *datasets: Dataset) -> CompareResult:
        from calibrant.analyses.compare.result import compare

        self.require_scores(*datasets)
        a, b = datasets
        return compare(a, b, self)
