"""What is shown of a study or a sweep. `networks` has a row of figures for each network."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import polars as pl

from calibrant.batch.summary import Summary
from calibrant.conf.schema import STUDY_FIGURES
from calibrant.errors import count
from calibrant.report import reliability
from calibrant.report.page import Page, Plot, Table
from calibrant.study import plots
from calibrant.study.figures import CALIBRATORS
from calibrant.study.terms import term_of

MAIN_FIGURES = ("verdict", "behaves_like", "ece", "calibrated/ece", "auroc", *STUDY_FIGURES)
CLASSIFIER_FIGURES = (
    "accuracy",
    "ece",
    "calibrated/ece",
    "log_loss",
    "calibrated/log_loss",
    "auroc",
)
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


def plot_name(*parts: str) -> str:
    """It becomes a file's name, which cannot hold the colon of a user's variant."""
    return re.sub("[:/]", "_", "_".join(parts))


def _by_variant(title: str, summary: Summary, figures: Sequence[str], caption: str) -> Table:
    """Figures down, and variants across from the lowest ECE. It fits while they are few."""
    terms = {key: term_of(key) for key in figures if key in summary.mean}
    rows = summary.shown()[summary.mean["ece"].arg_sort(nulls_last=True)].to_dicts()
    columns = {row["variant"]: [row[key] for key in terms] for row in rows}
    frame = pl.DataFrame({"": [term.name for term in terms.values()], **columns})
    return Table(title, frame, caption, meanings=dict(terms.values()))


def _prefixed(summary: Summary, *prefixes: str) -> list[str]:
    return [name for name in summary.figures if name.rpartition("/")[0] in prefixes]


def _reliability(curves: Mapping[str, pl.DataFrame]) -> list[Plot]:
    draw = partial(reliability.curves, tables=curves, question="correct", square=reliability.EVEN)
    caption = (
        "Each variant at its first seed. An honest one follows the diagonal, and an overconfident "
        "one lies below it. A disc's area shows its share of the predictions."
    )
    return [Plot("reliability", caption, draw)] if curves else []


def _probe_plots(probes: Summary) -> list[Plot]:
    if probes.mean.is_empty():
        return []
    return [
        Plot(
            plot_name("training", figure, variant),
            "On held-out images, averaged over seeds.",
            partial(plots.during_training, means=probes.mean, variant=variant, figure=figure),
        )
        for variant in probes.mean["variant"].unique(maintain_order=True)
        for figure in ("confidence", "ece")
    ]


def _keypoints_table(keypoints: Summary) -> Table:
    """Keypoints down and variants across."""
    shown = pl.DataFrame()
    if keypoints.mean.height:
        cells = keypoints.shown().select(
            "keypoint", "variant", text=pl.format("{}, {}", "ece", "verdict")
        )
        shown = cells.pivot("variant", index="keypoint", values="text")
    return Table(
        "Each keypoint", shown, f"Its ECE and verdict. {SPREAD}", users_columns=shown.columns[1:]
    )


def study_page(
    name: str,
    networks: pl.DataFrame,
    summary: Summary,
    probes: Summary,
    keypoints: Summary,
    curves: Mapping[str, pl.DataFrame],
    pictures: Mapping[str, Sequence[Plot]],
    lead: Sequence[str],
) -> Page:
    def detail(title: str, figures: Sequence[str], caption: str) -> Table:
        return replace(_by_variant(title, summary, figures, caption), brief=False)

    classifies = "good_rate" not in networks
    noun = "items" if classifies else "images"
    main = ("verdict", *CLASSIFIER_FIGURES) if classifies else MAIN_FIGURES
    plotted = ("ece", "calibrated/log_loss") if classifies else ("ece", "auroc")

    size = (5.0, 1.6 + 0.4 * summary.mean.height)
    dots = partial(plots.dots, networks=networks, rows="variant")
    figures = ("ece", "calibrated/ece", "brier", "calibrated/brier")
    others = _prefixed(summary, "interval", "train", "fitted_on_train", "clipped")
    blocks: list[Table | Plot | str] = [
        _by_variant(f"Figures on the test {noun}", summary, main, SPREAD),
        *_reliability(curves),
        *(Plot(plot_name(f), "One dot a seed.", partial(dots, figure=f), size) for f in plotted),
        _keypoints_table(keypoints),
        Table(
            "What calibration can and cannot mend",
            networks.select("variant", "seed", "method", *figures, "informative"),
            f"Fitted on the calibration {noun} and scored on the test {noun}. "
            "A low ECE is easy to reach, since a constant can do it. "
            "The Brier score shows how much the calibrated confidence still tells.",
            brief=False,
        ),
        detail(
            "Each calibrator", _prefixed(summary, *CALIBRATORS), f"On the test {noun}. {SPREAD}"
        ),
        detail(
            "Which question does each head answer?",
            _prefixed(summary, "present", "visible"),
            "ECE and AUROC against the other two questions.",
        ),
        detail(
            "Against the ideal observer",
            _prefixed(summary, "ideal"),
            "It knows how the images are made, so no head can do better.",
        ),
        detail("More figures", [*MORE_FIGURES, *others], SPREAD),
        *_probe_plots(probes),
    ]
    for heading, drawn in pictures.items():
        blocks += [heading, *drawn]
    title = f"Study {name}: {count(networks.height, 'network')}"
    return Page(title, lead, blocks)


def _swept(summary: Summary) -> Sequence[str]:
    return SWEEP_FIGURES if "good_rate" in summary.figures else CLASSIFIER_FIGURES


def _sweep_plots(networks: pl.DataFrame, summary: Summary, axes: Sequence[str]) -> list[Plot]:
    if len(axes) == 2:
        variants = networks["variant"].unique(maintain_order=True)
        draw = partial(plots.heat_map, means=summary.mean, axes=axes)
        return [
            Plot(
                plot_name(f, v), "Mean over seeds.", partial(draw, variant=v, figure=f), (5.0, 4.0)
            )
            for v, f in product(
                variants, ("ece", "confidence_visible" if "good_rate" in networks else "log_loss")
            )
        ]
    if len(axes) == 1:
        draw = partial(plots.curve, summary=summary, axis=axes[0])
        caption, size = "The shade spans the seeds.", (5.0, 4.0)
    else:
        first = networks["point"].unique(maintain_order=True).head(60).to_list()
        shown = networks.filter(pl.col("point").is_in(first))
        draw = partial(plots.dots, networks=shown, rows="point")
        caption, size = "One dot a seed.", (8.0, 1.6 + 0.35 * len(first))
    return [Plot(plot_name(f), caption, partial(draw, figure=f), size) for f in _swept(summary)]


def sweep_page(
    name: str,
    networks: pl.DataFrame,
    summary: Summary,
    probes: Summary,
    axes: Sequence[str],
    cautions: Sequence[str],
) -> Page:
    """`axes` is empty unless the points form a grid."""
    keys = list(axes or ["point"])
    if networks["variant"].n_unique() > 1:
        keys.append("variant")
    table = summary.shown().select(*keys, "verdict", *_swept(summary))
    places = [pl.col(axis).cast(pl.Enum(plots.in_order(table[axis]))) for axis in axes]
    table = table.sort(places, maintain_order=True) if axes else table
    more = table.drop("verdict", "ece", "auroc")
    names = {figure: term_of(figure).name for figure in _swept(summary) if figure in more}
    ranked = summary.mean.sort("ece", maintain_order=True).select("point", "variant", "ece").rows()
    lead = [
        f"{word} ECE: {ece:.3f}, for {variant} at {point}."
        for word, (point, variant, ece) in (("Lowest", ranked[0]), ("Highest", ranked[-1]))
    ]
    return Page(
        f"Sweep {name}: {count(networks['point'].n_unique(), 'point')}",
        [*cautions, *lead, "To compare two networks' plots, select their runs in calibrant ui."],
        [
            Table(
                "Calibration and ranking", table.select(*keys, "verdict", "ece", "auroc"), SPREAD
            ),
            *_sweep_plots(networks, summary, axes),
            *_probe_plots(probes),
            Table("More figures", more.rename(names), SPREAD, brief=False),
        ],
    )
