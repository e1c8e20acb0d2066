"""What is shown of a study or a sweep. `networks` has a row of figures for each network."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product

import polars as pl

from calibrant.core.errors import count
from calibrant.report import study_plots
from calibrant.report.page import Page, Plot, Table

STUDY_FIGURES = {
    "good_rate": "good rate",
    "median_error_visible": "median error, visible",
    "mean_error_removed": "mean error, removed",
    "confidence_visible": "confidence, visible",
    "confidence_removed": "confidence, removed",
    "auroc": "AUROC",
    "auroc_visible": "AUROC, visible",
    "ece": "ECE",
}
MORE_FIGURES = ("gap_low", "gap_high", "brier", "log_loss", "best_within")
SWEEP_FIGURES = (
    "ece",
    "auroc",
    "good_rate",
    "confidence_visible",
    "confidence_removed",
    "calibrated/ece",
)
SPREAD = "Mean ± standard deviation over seeds."


def majority(words: Sequence[str]) -> str:
    return next(
        (word for word in words if 2 * list(words).count(word) > len(words)), "inconclusive"
    )


def _spread(values: pl.Series) -> str:
    values = values.cast(pl.Float64).drop_nulls().drop_nans()
    if values.is_empty():
        return "–"
    mean, deviation = values.to_numpy().mean(), values.std()
    return f"{mean:.3f}" if deviation is None else f"{mean:.3f} ± {deviation:.3f}"


def _by_variant(
    networks: pl.DataFrame, figures: Mapping[str, str], words: Sequence[str] = ()
) -> pl.DataFrame:
    """Figures down and variants across, which fits a terminal while the variants are few."""
    figures = {key: name for key, name in figures.items() if key in networks.columns}
    table = {"": [*words, *figures.values()]}
    for (variant,), part in networks.partition_by("variant", as_dict=True).items():
        table[variant] = [majority(part[w].to_list()) for w in words] + [
            _spread(part[k]) for k in figures
        ]
    return pl.DataFrame(table)


def _meaning(networks: pl.DataFrame, within: float) -> list[str]:
    means = (
        networks.group_by("variant", maintain_order=True)
        .agg(pl.col("ece", "confidence_removed", "good_rate").mean())
        .sort("ece", maintain_order=True)
    )
    best, worst = means.row(0, named=True), means.row(-1, named=True)
    claim = (
        f"The {best['variant']} head is the closest to P(error under {within:g}), "
        f"with ECE {best['ece']:.3f}."
    )
    if means.height == 1:
        return [
            f"The {best['variant']} head is off P(error under {within:g}) by "
            f"{best['ece']:.3f} on average."
        ]
    detail = f"The {worst['variant']} head is the furthest ({worst['ece']:.3f})"
    if worst["confidence_removed"] is not None:
        detail += (
            f": it says {worst['confidence_removed']:.2f} where the target was removed, "
            f"against {best['confidence_removed']:.2f}"
        )
    return [
        claim,
        f"{detail}. A head learns the target that it is given, "
        "so that decides what its confidence means.",
    ]


def _prefixed(networks: pl.DataFrame, *prefixes: str) -> dict[str, str]:
    return {name: name for name in networks.columns if name.startswith(prefixes)}


def _probe_plots(probes: pl.DataFrame) -> list[Plot]:
    variants = probes["variant"].unique(maintain_order=True).to_list() if probes.height else []
    return [
        Plot(
            f"training_{figure}_{variant}",
            "On held-out images, averaged over seeds.",
            partial(study_plots.during_training, probes=probes, variant=variant, figure=figure),
        )
        for variant in variants
        for figure in ("confidence", "ece")
    ]


def study_page(
    name: str,
    networks: pl.DataFrame,
    probes: pl.DataFrame,
    pictures: Mapping[str, Sequence[Plot]],
    within: float,
) -> Page:
    mended = networks.select(
        "variant",
        "seed",
        "method",
        "ece",
        "calibrated/ece",
        "brier",
        "calibrated/brier",
        "informative",
    )
    size = (5.0, 1.6 + 0.4 * networks["variant"].n_unique())
    blocks: list[Table | Plot | str] = [
        Table(
            "Figures on the test images",
            _by_variant(networks, STUDY_FIGURES, ["verdict", "behaves_like"]),
            SPREAD,
        ),
        *(
            Plot(
                figure,
                "One dot a seed.",
                partial(study_plots.dots, networks=networks, rows="variant", figure=figure),
                size,
            )
            for figure in ("ece", "auroc")
        ),
        Table(
            "What calibration can and cannot mend",
            mended,
            "Fitted on the calibration images and scored on the test images. "
            "A low ECE is easy to reach, "
            "since a constant can do it. "
            "The Brier score shows how much the calibrated confidence still tells.",
            brief=False,
        ),
        Table(
            "Each calibrator",
            _by_variant(
                networks, _prefixed(networks, "temperature/", "platt/", "beta/", "isotonic/")
            ),
            SPREAD,
            brief=False,
        ),
        Table(
            "Which question does each head answer?",
            _by_variant(networks, _prefixed(networks, "present/", "visible/")),
            "ECE and AUROC against the other two questions.",
            brief=False,
        ),
        Table(
            "Against the ideal observer",
            _by_variant(networks, _prefixed(networks, "ideal/")),
            "The exact posterior, which knows how the images are made.",
            brief=False,
        ),
        Table(
            "More figures",
            _by_variant(
                networks,
                {n: n for n in MORE_FIGURES}
                | _prefixed(networks, "interval/", "train/", "fitted_on_train/", "clipped/"),
            ),
            SPREAD,
            brief=False,
        ),
        *_probe_plots(probes),
    ]
    for heading, plots in pictures.items():
        blocks += [heading, *plots]
    return Page(
        f"Study {name}: {count(networks.height, 'network')}", _meaning(networks, within), blocks
    )


def sweep_page(
    name: str, networks: pl.DataFrame, probes: pl.DataFrame, axes: Sequence[str]
) -> Page:
    """`axes` is empty unless the points form a grid."""
    parts = networks.partition_by("point", "variant")
    keys = [*(axes or ["point"]), *["variant"] * (networks["variant"].n_unique() > 1)]
    table = pl.DataFrame(
        {key: str(part[key][0]) for key in keys}
        | {"verdict": majority(part["verdict"].to_list())}
        | {figure: _spread(part[figure]) for figure in SWEEP_FIGURES}
        for part in parts
    )
    plots = []
    if len(axes) == 2:
        variants = networks["variant"].unique(maintain_order=True)
        for variant, figure in product(variants, ("ece", "confidence_visible")):
            draw = partial(
                study_plots.heat_map, networks=networks, axes=axes, variant=variant, figure=figure
            )
            plots.append(Plot(f"{figure}_{variant}", "Mean over seeds.", draw, (5.0, 4.0)))
    elif len(axes) == 1:
        plots = [
            Plot(
                f.replace("/", "_"),
                "The shade spans the seeds.",
                partial(study_plots.curve, networks=networks, axis=axes[0], figure=f),
                (5.0, 4.0),
            )
            for f in SWEEP_FIGURES
        ]
    else:
        shown = networks.filter(
            pl.col("point").is_in(networks["point"].unique(maintain_order=True).head(60).to_list())
        )
        size = (8.0, 1.6 + 0.35 * shown["point"].n_unique())
        plots = [
            Plot(
                f.replace("/", "_"),
                "One dot a seed.",
                partial(study_plots.dots, networks=shown, rows="point", figure=f),
                size,
            )
            for f in SWEEP_FIGURES
        ]
    ranked = (
        networks.group_by("point", "variant", maintain_order=True)
        .agg(pl.col("ece").mean())
        .sort("ece", maintain_order=True)
        .rows()
    )
    lead = [
        f"{word} ECE: {ece:.3f}, for {variant} at {point}."
        for word, (point, variant, ece) in (("Lowest", ranked[0]), ("Highest", ranked[-1]))
    ]
    brief = table.select(*keys, "verdict", "ece", "auroc")
    return Page(
        f"Sweep {name}: {count(networks['point'].n_unique(), 'point')}",
        lead,
        [
            Table("Calibration and ranking", brief, SPREAD),
            *plots,
            *_probe_plots(probes),
            Table("More figures", table.drop("verdict", "ece", "auroc"), SPREAD, brief=False),
        ],
    )
