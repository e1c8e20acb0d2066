"""Arrays of any shape."""

import numpy as np
import pytest
import torch
from pytest import approx
from scipy.special import softmax

import calibrant
from calibrant import InputError, limits
from calibrant.tallies import views

RNG = np.random.default_rng(0)
LOGITS = 2 * RNG.normal(size=(30, 4, 20, 25))
LABELS = (LOGITS / 2 + RNG.gumbel(size=LOGITS.shape)).argmax(1)
LABELS[:, :2] = 255
P = softmax(LOGITS, 1).astype(np.float32)
KEPT = LABELS != 255
FLAT = LABELS[KEPT], np.moveaxis(P, 1, -1)[KEPT]
EXPECTED = calibrant.audit(*FLAT, groups=np.nonzero(KEPT)[0])


def assert_expected(found):
    assert (found.rows, found.verdict) == (KEPT.sum(), "overconfident")
    for name in ("ece", "brier", "log_loss", "accuracy"):
        assert found.metrics[name] == approx(EXPECTED.metrics[name])
    assert found.intervals["accuracy"] == approx(EXPECTED.intervals["accuracy"], abs=1e-3)


@pytest.mark.parametrize("tallied", [False, True])
def test_files_and_python_agree_with_the_pixels_as_rows(tallied, request, monkeypatch):
    if tallied:
        request.getfixturevalue("small_limits")
        monkeypatch.setattr(limits, "BLOCK_ROWS", 300)
    np.save("p.npy", np.asfortranarray(P)), np.save("y.npy", LABELS.astype(np.uint8)[:, None])
    np.savez("both.npz", p=np.moveaxis(P, 1, -1), y=LABELS)
    tally = calibrant.Tally(ignore=255)
    for batch in (slice(20), slice(20, None)):
        tally.update(torch.tensor(LABELS[batch]), torch.tensor(P[batch]))
    for found in (
        calibrant.audit(calibrant.read("p.npy", label="y.npy", ignore=255)),
        calibrant.audit(calibrant.read("both.npz", score="p", label="y", ignore=255)),
        calibrant.audit(torch.tensor(LABELS), torch.tensor(P), ignore=255),
        calibrant.audit(tally),
    ):
        assert_expected(found)
        assert bool(found.tally) == tallied


def test_a_large_images_losses_stay_exact_and_a_fault_below_the_top_is_found(
    small_limits, monkeypatch
):
    monkeypatch.setattr(limits, "BLOCK_ROWS", 500)
    monkeypatch.setattr(views, "LARGE_GROUP", 400)
    assert_expected(calibrant.audit(LABELS, P, ignore=255))
    # The top class is as likely as it says, but the second is never right.
    scores = np.broadcast_to(np.array([0.5, 0.4, 0.05, 0.05])[:, None, None], P.shape)
    found = calibrant.audit(RNG.choice([0, 2, 3], LABELS.shape, p=[0.5, 0.25, 0.25]), scores)
    assert found.metrics["ece"] < 0.01 and found.verdict == "miscalibrated"


@pytest.mark.parametrize("shape", [(40, 50), (20, 1, 10, 10)])
def test_a_mask_has_a_label_for_each_score(shape, cli):
    chance = RNG.random(shape)
    labels = (RNG.random(shape) < chance**2).squeeze()
    np.save("p.npy", chance), np.save("y.npy", labels)
    expected = calibrant.metrics.ece(labels.ravel(), chance.ravel())
    assert cli("audit", "p.npy", "--label", "y.npy", "--json").json["metrics"]["ece"] == approx(
        expected
    )
    assert calibrant.audit(labels, chance).metrics["ece"] == approx(expected)
    cli("calibrate", "p.npy", "--label", "y.npy", "--out", "cal.json")
    assert cli("apply", "cal.json", "p.npy", "--out", "new.npy").code == 0
    assert np.abs(np.load("new.npy") - chance**2).mean() < 0.04


def test_calibrated_maps_keep_their_shape(cli):
    np.save("z.npy", LOGITS.astype(np.float16)), np.save("y.npy", LABELS)
    options = ["--label", "y.npy", "--scale", "logit", "--ignore", 255, "--method", "temperature"]
    fitted = cli("calibrate", "z.npy", *options, "--out", "cal.json", "--json").json
    assert (temperature := fitted["parameters"]["temperature"]) == approx(2, rel=0.05)
    assert cli("apply", "cal.json", "z.npy", "--out", "new.npy").code == 0
    expected = softmax(np.load("z.npy").astype(float) / temperature, 1)
    assert np.load("new.npy") == approx(expected, abs=1e-6)
    assert calibrant.calibrators.load("cal.json").predict(torch.tensor(LOGITS)) == approx(
        expected, abs=2e-3
    )


def test_a_value_for_each_item():
    site = np.arange(30) % 2
    found = calibrant.audit(LABELS, P, ignore=255, by=site, groups=np.arange(30) // 3)
    assert found.slices["rows"].to_list() == [KEPT.sum() // 2] * 2
    assert found.dataset.to_frame()["group"].n_unique() == 10


@pytest.mark.parametrize(
    ("labels", "scores", "message"),
    [
        (LABELS, P, "item 1, position 1: .* 255"),
        (LABELS[:, 2:6, :4], P[:, :, 2:6, :4], "any of the axes 1, 2, 3"),
        (LABELS[:, :10], P, "less any axis of classes"),
        (P.max(1, keepdims=True) == P, P, r"argmax\(1\)"),
    ],
)
def test_slips_are_explained(labels, scores, message):
    with pytest.raises(InputError, match=message):
        calibrant.audit(labels, scores)


def test_labels_are_never_replaced_and_two_models_are_paired(cli):
    np.save("a.npy", LOGITS), np.save("b.npy", 0.9 * LOGITS), np.save("y.npy", LABELS)
    options = ["--label", "y.npy", "--scale", "logit", "--ignore", 255]
    cli("calibrate", "a.npy", *options, "--out", "cal.json")
    assert "would be lost" in cli("apply", "cal.json", "a.npy", "--out", "y.npy").err
    found = cli("compare", "a.npy", "b.npy", *options, "--json").json
    assert found["paired"] and np.ptp(found["intervals"]["accuracy"]) < 1e-9


def test_a_later_batch_with_as_many_tokens_as_classes():
    scores, labels = np.moveaxis(P[:, :, 5], 1, -1), LABELS[:, 5]
    tally = calibrant.Tally()
    tally.update(labels, scores), tally.update(labels[:, :4], scores[:, :4])
    assert tally.rows == 30 * 29
    calibrator = calibrant.calibrate(labels, scores).calibrator
    assert calibrator.predict(scores[:, :4]) == approx(calibrator.predict(scores)[:, :4])
    with pytest.raises(InputError, match="one-hot"):
        calibrant.Tally().update((P.max(1, keepdims=True) == P) & KEPT[:, None], P)


def test_a_mask_of_0_and_255_and_a_masked_array():
    chance = RNG.random((5, 6, 7))
    with pytest.raises(InputError, match="255 is the positive class"):
        calibrant.audit(255 * (chance > 0.5), chance)
    with pytest.raises(InputError, match="missing"):
        calibrant.audit(np.ma.masked_array(chance > 0.5, chance < 0.1), chance)
