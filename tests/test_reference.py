"""Real predictions with published or independently computed figures. See docs/development.md."""

import numpy as np
import pytest
from pytest import approx

import calibrant
from calibrant import read

TOP = "--score confidence --label true_label --predicted pred_label"
CROWDPOSE_SIGMAS = ".079,.079,.072,.072,.062,.062,.107,.107,.087,.087,.089,.089,.079,.079"


@pytest.mark.parametrize(
    ("command", "figures"),
    [
        (f"birds_resnet50.csv {TOP}", {"ece": "0.0142"}),
        (f"birds_resnet50.csv {TOP} --bins 15", {"ece": "0.023535", "mce": "0.272882"}),
        (f"cifar10_resnet110.csv {TOP} --bins 15", {"ece": "0.047504", "mce": "0.295799"}),
        (
            "cifar10_resnet20_logits.npy --label cifar10_resnet20_labels.npy --scale "
            "logit --bins 15",
            {"ece": "0.038959", "log_loss": "0.281522"},
        ),
        (
            "niamey_rain.csv --label obs --score Logistic",
            {"brier": ".206", "mcb": ".0171", "dsc": ".0555", "unc": ".244"},
        ),
        (
            "niamey_rain.csv --label obs --score EMOS",
            {"brier": ".232", "mcb": ".0183", "dsc": ".0305"},
        ),
        (
            "niamey_rain.csv --label obs --score ENS",
            {"brier": ".266", "mcb": ".0661", "dsc": ".0441"},
        ),
        (
            "niamey_rain.csv --label obs --score EPC",
            {"brier": ".234", "mcb": ".0223", "dsc": ".0323"},
        ),
        (
            "solar_flares.csv --label rlz.C1 --score DAFFS --bins 15",
            {"ece": "0.075", "smooth_ece": "0.067"},
        ),
        ("solar_flares.csv --label rlz.C1 --score NOAA", {"ece": "0.049220"}),
        (
            "nfl_games.csv --label result1 --score elo_prob1 --group season",
            {"ece": "0.007160", "brier": "0.208382"},
        ),
        (
            "coco_faster_rcnn_matched.csv --score score --correct matched --group "
            "filename --bins 15",
            {"ece": "0.190532"},
        ),
        (
            "coco_keypoints_results.json --truth coco_keypoints_truth.json",
            {"ece": "0.069295", "accuracy": f"{12 / 70:.6f}"},
        ),
    ],
)
def test_figures_to_every_digit_given(cli, reference, monkeypatch, command, figures):
    monkeypatch.chdir(reference)
    found = cli("audit", *command.split(), "--json").json["metrics"]
    for name, text in figures.items():
        assert round(found[name], len(text.partition(".")[2])) == float(text), name


def test_missing_and_negative_forecasts(cli, reference):
    audit = ["audit", reference / "solar_flares.csv", "--label", "rlz.C1", "--score"]
    assert "(71 such rows)" in cli(*audit, "AMOS").err
    assert cli(*audit, "AMOS", "--drop-missing", "--json").json["dropped"] == 71
    assert "(136 such rows)" in cli(*audit, "MCSTAT").err


def test_temperature_on_cifar(cli, reference):
    logits, labels = (reference / f"cifar10_resnet20_{name}.npy" for name in ("logits", "labels"))
    found = cli(
        *("calibrate", logits, "--label", labels, "--scale", "logit"),
        *("--method", "temperature", "--bins", 15, "--json"),
    ).json
    assert found["parameters"] == {"temperature": approx(1.67013, abs=1e-5)}
    assert (found["before"]["ece"], found["after"]["ece"]) == (
        approx(0.039, abs=5e-4),
        approx(0.009, abs=0.0015),
    )


def test_coco_poses_kept_and_ignored(cli, reference):
    found = cli(
        "audit",
        reference / "coco_keypoints_results.json",
        "--truth",
        reference / "coco_keypoints_truth.json",
        "--json",
    ).json
    assert found["rows"] == 70
    assert any("2 detections on crowds" in note for note in found["notes"])


def test_crowdpose_matches_give_the_published_average_precision(reference):
    import json

    truth = reference / "crowdpose_truth.json"
    people = sum(
        not a["iscrowd"] and a["num_keypoints"] > 0
        for a in json.loads(truth.read_text())["annotations"]
    )
    precisions = []
    for overlap in np.linspace(0.5, 0.95, 10):
        columns = dict(truth=truth, scale="raw", sigmas=CROWDPOSE_SIGMAS, overlap=overlap)  # noqa: C408
        rows = read(reference / "crowdpose_results.json", **columns).predictions
        hits = rows.outcome[np.argsort(-rows.score, kind="stable")].cumsum()
        precision, recall = hits / np.arange(1, len(hits) + 1), hits / people
        precisions += [
            precision[recall >= level].max(initial=0) for level in np.linspace(0, 1, 101)
        ]
    assert np.mean(precisions) == approx(0.78772, abs=1e-5)
    found = calibrant.audit(read(reference / "crowdpose_results.json", **columns))
    assert found.metrics["ap"] == approx(0.78772, abs=1e-5)


SMS = {
    "adrenalmnist_resnet50": 0.4567,
    "pathmnist_resnet50": 0.1282,
    "cifar10_vgg19_bn": 0.2301,
    "cifar100_resnet-20": 1.1278,
    "sst2_gpt2_4shot": 0.3652,
}
"""The held-out log loss of probmetrics 1.3's structured matrix scaling, over the splits below."""


def test_auto_is_as_good_as_structured_matrix_scaling(reference):
    ratios = []
    for name, theirs in SMS.items():
        z, y = (np.load(reference / f"logits/{name}_{part}.npy") for part in ("scores", "labels"))
        losses = []
        for seed in range(5):
            fit, test = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 2])
            calibrator = calibrant.calibrate(y[fit], z[fit], scale="logit").calibrator
            losses.append(calibrant.metrics.log_loss(y[test], calibrator.predict(z[test])))
        ratios.append(np.mean(losses) / theirs)
    assert max(ratios) < 1.02 and np.prod(ratios) < 1
