"""Models ranked within each condition, over their seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from calibrant.batch import CALIBRATED, MODEL, RANKS
from calibrant.batch.scoring import Scores
from calibrant.batch.summary import summarise
from calibrant.stats.standings import Seeds, Standings, standings

Fields = tuple[tuple[str, str], ...]
ALL_PAIRS = 30  # more models than this are compared with the leader alone
VERDICTS = ("verdict", f"{CALIBRATED}verdict")


class Entrant(NamedTuple):
    """One seed of one model, in one condition."""

    model: str
    condition: Fields
    scores: Scores


@dataclass(frozen=True)
class Contest:
    """One condition's models, the leader first. Those that lack the figure are left out."""

    condition: Fields
    models: list[str]
    seeds: list[Seeds]
    standings: Standings
    on_rows_alone: Standings | None
    """If no model has a second seed, and so none can be beaten."""
    cases: set[str]
    has_ids: bool
    accuracy: list[float] | None
    """If the scores are confidence in being right, and so each model has its own outcomes."""

    @property
    def means(self) -> list[float]:
        return [float(np.mean(seeds.values)) for seeds in self.seeds]

    @property
    def best(self) -> list[str]:
        return [
            m
            for m, beaten in zip(self.models, map(np.any, self.standings.loses), strict=True)
            if not beaten
        ]

    def beats(self, one: str, other: str) -> bool:
        return bool(self.standings.loses[self.models.index(other), self.models.index(one)])


def _contest(
    condition: Fields, entrants: Sequence[Entrant], figure: str, with_seeds: bool
) -> Contest | None:
    higher, by_model = RANKS[figure.removeprefix(CALIBRATED)], dict[str, list[Scores]]()
    for model, _, scores in entrants:
        if figure in scores.noise and not math.isnan(scores.figures[figure]):
            by_model.setdefault(model, []).append(scores)
    if not by_model:
        return None
    seeds = {
        model: Seeds(
            [scores.figures[figure] for scores in own],
            [scores.noise[figure] for scores in own],
            all(scores.cases and scores.cases == own[0].cases for scores in own),
        )
        for model, own in by_model.items()
    }
    models = sorted(seeds, key=lambda m: float(np.mean(seeds[m].values)) * (-1 if higher else 1))
    ranked = [seeds[model] for model in models]
    found, alone = standings(ranked, higher_is_better=higher, with_seeds=with_seeds), None
    if with_seeds and all(len(own) == 1 for own in by_model.values()):
        alone = standings(ranked, higher_is_better=higher, with_seeds=False)
    cases = {scores.cases for own in by_model.values() for scores in own}
    first, accuracy = by_model[models[0]][0], None
    if first.question == "correct":
        accuracy = [float(np.mean([s.figures["accuracy"] for s in by_model[m]])) for m in models]
    return Contest(condition, models, ranked, found, alone, cases, first.has_ids, accuracy)


@dataclass(frozen=True)
class Leaderboard:
    figure: str
    with_seeds: bool
    contests: list[Contest]
    fields: list[str]
    """Those that make a condition."""
    figures: list[str]
    rows: list[dict[str, Any]]
    """For each condition and model, best first: its fields, `seeds`, `best`, the verdict of most
    seeds, each figure's mean, and their standard deviations under `spread`."""

    @classmethod
    def of(cls, entrants: Sequence[Entrant], figure: str, *, with_seeds: bool) -> Self:
        conditions: dict[Fields, list[Entrant]] = {}
        for entrant in entrants:
            conditions.setdefault(entrant.condition, []).append(entrant)
        contests = {key: _contest(key, own, figure, with_seeds) for key, own in conditions.items()}
        figures, means = _means(entrants)
        rows = []
        for condition, own in conditions.items():
            contest = contests[condition]
            ranked, best = (contest.models, set(contest.best)) if contest else ([], set())
            standing = {model: model in best for model in ranked}
            for model in dict.fromkeys([*ranked, *(entrant.model for entrant in own)]):
                fields = {MODEL: model, **dict(condition)}
                rows.append(fields | {"best": standing.get(model)} | means[model, condition])
        names = list(dict.fromkeys(name for condition in conditions for name, _ in condition))
        return cls(figure, with_seeds, list(filter(None, contests.values())), names, figures, rows)

    def to_frame(self) -> pl.DataFrame:
        """With each figure's standard deviation as spread/NAME."""
        flat = [
            {name: value for name, value in row.items() if name != "spread"}
            | {f"spread/{name}": value for name, value in row["spread"].items()}
            for row in self.rows
        ]
        return pl.DataFrame(flat, infer_schema_length=None)

    def comparisons(self) -> pl.DataFrame:
        """For each pair, B − A with its interval, where A is the one ahead."""
        rows, sign = [], -1 if RANKS[self.figure.removeprefix(CALIBRATED)] else 1
        for contest in self.contests:
            models, (behind, least) = contest.models, contest.standings
            loses = contest.standings.loses
            for a in range(len(models) if len(models) <= ALL_PAIRS else 1):
                for b in range(a + 1, len(models)):
                    low, high = sorted((sign * least[b, a], -sign * least[a, b]))
                    found = {"difference": sign * behind[b, a], "low": low, "high": high}
                    found["a_is_better"] = bool(loses[b, a])
                    rows.append(dict(contest.condition) | {"a": models[a], "b": models[b]} | found)
        return pl.DataFrame(rows, infer_schema_length=None)


def _means(entrants: Sequence[Entrant]) -> tuple[list[str], dict[tuple[str, Fields], Any]]:
    """The figures' names, and what a row says of each model in each condition."""
    keys = {key: i for i, key in enumerate(dict.fromkeys(entrant[:2] for entrant in entrants))}
    places = [keys[entrant[:2]] for entrant in entrants]
    frame = pl.DataFrame([e.scores.figures for e in entrants], infer_schema_length=None)
    frame = frame.with_columns(place=pl.Series(places, dtype=pl.Int64))
    summary = summarise(frame, ["place"], [word for word in VERDICTS if word in frame])
    found = {}
    for key, seeds, mean, spread in zip(
        keys,
        np.bincount(places).tolist(),
        summary.mean.to_dicts(),
        summary.spread.to_dicts(),
        strict=True,
    ):
        del mean["place"]
        found[key] = {"seeds": seeds, **mean, "spread": {n: spread[n] for n in summary.figures}}
    return summary.figures, found
