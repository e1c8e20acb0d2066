"""Calibrant against the fastest peer on each job, side by side. `make bench` installs the peers.

python benchmarks/peers.py [JOB ...]

Each cell is the fastest peer's time over Calibrant's, so above 1 Calibrant is faster. A peer whose
answer differs, or that fails, is named and left out.
Peers get float64, which some of them need.
"""

import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax
from timing import best_time, heading, let_probmetrics_load, row

import calibrant
from calibrant import calibrators, metrics


class Data(NamedTuple):
    y: Any
    p: Any
    w: Any = None
    z: Any = None


def scores(kind: str, rows: int) -> Data:
    rng = np.random.default_rng(rows)
    truth = rng.beta(*((20, 0.7) if kind == "near 1" else (2, 2)), rows)
    p = expit(1.5 * logit(truth)).clip(1e-7, 1 - 1e-7)
    p = (np.floor(p * 50) + 0.5) / 50 if kind == "tied" else p
    y, w = (rng.random(rows) < truth).astype(int), rng.random(rows) if kind == "weights" else None
    return Data(y, p.astype(np.float32) if kind == "float32" else p, w)


def class_scores(rows: int, classes: int) -> Data:
    rng = np.random.default_rng(classes)
    z = 3 * rng.normal(size=(rows, classes))
    return Data((z + rng.gumbel(size=z.shape)).argmax(1), softmax(1.3 * z, 1), None, 1.3 * z)


def use(path: str) -> Any:
    module, name = path.split(":")
    return getattr(import_module(module), name)


def torchmetrics(name: str, d: Data, **options: Any) -> float:
    return float(
        use(f"torchmetrics.functional:{name}")(*map(use("torch:from_numpy"), (d.p, d.y)), **options)
    )


def probmetrics(name: str, d: Data) -> float:
    both = use("torch:from_numpy")(np.stack([1 - d.p, d.p], 1))
    found = use("probmetrics.metrics:Metrics").from_names([name])
    return float(found.compute_all_from_labels_probs(use("torch:from_numpy")(d.y), both)[name])


def probmetrics_fit(method: str, d: Data) -> Any:
    p = d.p if d.p.ndim == 2 else np.stack([1 - d.p, d.p], 1)
    fitted = use("probmetrics.calibrators:get_calibrator")(method).fit(p, d.y).predict_proba(p)
    return fitted if d.p.ndim == 2 else fitted[:, 1]


def netcal(name: str, d: Data) -> Any:
    return use(f"netcal.scaling:{name}")().fit(d.p, d.y).transform(d.p)


def sklearn_platt(d: Data) -> Any:
    z = logit(d.p)
    return use("sklearn.calibration:_SigmoidCalibration")().fit(z, d.y, d.w).predict(z)


def sklearn_temperature(d: Data) -> Any:
    z = logit(d.p) / 2 if d.z is None else d.z
    fitted = use("sklearn.calibration:_TemperatureScaling")().fit(z, d.y, d.w).predict(z)
    return fitted[:, 1] if d.z is None else fitted


def diagnostics_mcb(d: Data) -> float:
    loss = use("model_diagnostics.scoring:SquaredError")()
    return use("model_diagnostics.scoring:decompose")(d.y, d.p, d.w, scoring_function=loss)[
        "miscalibration"
    ][0]


def fit(kind: Any) -> Callable[[Data], Any]:
    def run(d: Data) -> Any:
        given, scale = (d.p, "probability") if d.z is None else (d.z, "logit")
        return kind(scale).fit(given, d.y, d.w).predict(given)

    return run


def metric(function: Any) -> Callable[[Data], float]:
    return lambda d: function(d.y, d.p, weights=d.w)


def sklearn(name: str) -> Callable[[Data], float]:
    return lambda d: use(f"sklearn.metrics:{name}")(d.y, d.p, sample_weight=d.w)


# A name that ends in * marks a peer that takes weights.
JOBS: dict[str, tuple[Callable[[Data], Any], dict[str, Callable[[Data], Any]]]] = {
    "ECE": (
        metric(metrics.ece),
        {
            "relplot": lambda d: use("relplot.metrics:binnedECE")(d.p, d.y),
            "torchmetrics": lambda d: torchmetrics(
                "calibration_error", d, task="binary", n_bins=10
            ),
            "netcal": lambda d: use("netcal.metrics:ECE")(10).measure(d.p, d.y),
            "calibre*": lambda d: use("calibre:expected_calibration_error")(
                d.y, d.p, sample_weight=d.w
            ),
        },
    ),
    "Brier": (
        metric(metrics.brier),
        {
            "torchmetrics": lambda d: torchmetrics("mean_squared_error", d),
            "scikit-learn*": sklearn("brier_score_loss"),
            "model-diagnostics*": lambda d: use("model_diagnostics.scoring:SquaredError")()(
                d.y, d.p, d.w
            ),
        },
    ),
    "Log loss": (
        metric(metrics.log_loss),
        {
            "probmetrics": lambda d: probmetrics("logloss", d),
            "scikit-learn*": sklearn("log_loss"),
            "model-diagnostics*": lambda d: use("model_diagnostics.scoring:LogLoss")()(
                d.y, d.p, d.w
            ),
        },
    ),
    "AUROC": (
        metric(metrics.auroc),
        {
            "torchmetrics": lambda d: torchmetrics("auroc", d, task="binary"),
            "scikit-learn*": sklearn("roc_auc_score"),
        },
    ),
    "CORP": (
        metric(metrics.mcb),
        {
            "model-diagnostics*": diagnostics_mcb,
            "calibre*": lambda d: use("calibre:score_decomposition")(d.y, d.p, sample_weight=d.w)[
                "miscalibration"
            ],
        },
    ),
    "Smooth ECE": (
        metric(metrics.smooth_ece),
        {
            "relplot": lambda d: use("relplot:smECE")(d.p, d.y),
            "calibre": lambda d: use("calibre:smooth_calibration_error")(d.y, d.p),
        },
    ),
    "Platt": (
        fit(calibrators.Platt),
        {
            "scikit-learn*": sklearn_platt,
            "probmetrics": lambda d: probmetrics_fit("affine-scaling", d),
        },
    ),
    "Beta": (
        fit(calibrators.Beta),
        {
            "betacal*": lambda d: (
                use("betacal:BetaCalibration")("abm").fit(d.p, d.y, d.w).predict(d.p)
            )
        },
    ),
    "Isotonic": (
        fit(calibrators.Isotonic),
        {
            "scikit-learn*": lambda d: (
                use("sklearn.isotonic:IsotonicRegression")().fit(d.p, d.y, d.w).predict(d.p)
            )
        },
    ),
    "Temperature": (
        fit(calibrators.Temperature),
        {
            "scikit-learn*": sklearn_temperature,
            "probmetrics": lambda d: probmetrics_fit("temp-scaling", d),
            "netcal": lambda d: netcal("TemperatureScaling", d),
            "calibre": lambda d: use("calibre:TemperatureScaler")().fit(d.p, d.y).transform(d.p),
        },
    ),
}
SAMPLES = [
    *(("smooth", rows) for rows in (1_000, 100_000, 1_000_000)),
    *((kind, 1_000_000) for kind in ("tied", "near 1", "float32", "weights")),
    ("smooth", 10_000_000),
]
CLASS_SAMPLES = [(100_000, 10), (50_000, 100), (10_000, 1_000)]


def race(job: str, data: Data, slow: set[str]) -> tuple[str, float, str]:
    """A cell of the table, the fastest peer's time and its name. Far slower peers join `slow`."""
    ours, peers = JOBS[job]
    own_time, answer = best_time(lambda: ours(data))
    wide, times = data._replace(p=data.p.astype(np.float64)), {}
    for name, peer in peers.items():
        if (data.w is not None and not name.endswith("*")) or (name in slow and data.w is None):
            continue
        # calibre needs several classes.
        if name == "calibre" and job == "Temperature" and data.z is None:
            continue
        try:
            seconds, theirs = best_time(lambda peer=peer: peer(wide))
        except Exception as error:  # as when it needs an older release of a library
            print(f"{job}: {name} fails: {error!r}", file=sys.stderr)
            continue
        if (gap := np.abs(theirs - answer).mean()) > 3e-3:
            print(f"{job}: {name} differs by {gap:.2g} on {len(data.y):,} rows", file=sys.stderr)
        else:
            times[name] = seconds
    if not times:
        return "no peer", np.nan, ""
    fastest = min(times, key=times.__getitem__)
    if len(data.y) >= 100_000 and data.w is None:
        slow |= {name for name, seconds in times.items() if seconds > 3 * times[fastest]}
    return (
        f"{times[fastest] / own_time:.1f}× ({1e3 * own_time:.3g} ms)",
        times[fastest],
        fastest.rstrip("*"),
    )


def main(jobs: list[str]) -> None:
    heading(
        [
            "Job",
            "Fastest peer",
            *(f"{rows:,}" if kind == "smooth" else kind for kind, rows in SAMPLES),
        ]
    )
    samples, peer_times = [scores(*sample) for sample in SAMPLES], {}
    for job in jobs:
        slow: set[str] = set()
        cells, times, names = zip(*(race(job, data, slow) for data in samples), strict=True)
        peer_times[job] = times[2]
        row(job, names[2], *cells)
    if "Temperature" in jobs:
        heading(["Temperature: rows × classes", "Fastest peer", "Ratio"])
        slow = set()
        for rows, classes in CLASS_SAMPLES:
            cell, _, name = race("Temperature", class_scores(rows, classes), slow)
            row(f"{rows:,} × {classes:,}", name, cell)
    if jobs == list(JOBS):
        # Peers give intervals by resampling. The least they can cost is the figures 100 times over.
        once = sum(peer_times[job] for job in ("CORP", "Smooth ECE"))
        resampled = sum(peer_times[job] for job in ("ECE", "Brier", "Log loss", "AUROC"))
        heading(["Whole audit, 1,000,000 rows", "Calibrant", "Peers, with 100 resamples", "Ratio"])
        data, theirs = samples[2], once + 101 * resampled
        for name, groups in (
            ("independent rows", None),
            ("50,000 groups", np.arange(len(data.y)) % 50_000),
        ):
            ours = best_time(
                lambda groups=groups: calibrant.audit(data.y, data.p, groups=groups), 2
            )[0]
            row(name, f"{ours:.2f} s", f"{theirs:.1f} s", f"{theirs / ours:.0f}×")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    let_probmetrics_load()
    main(sys.argv[1:] or list(JOBS))
