import pickle

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from calibrant import CalibratedClassifier, InputError

X, Y = make_classification(3_000, n_informative=4, n_redundant=10, random_state=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("wrapped", [None, LinearSVC(random_state=0)])
def test_scikit_learns_checks(wrapped):
    statuses = [check["status"] for check in check_estimator(CalibratedClassifier(wrapped))]
    assert statuses.count("passed") > 50


def test_it_beats_scikit_learns_own_on_named_classes():
    images, digits = load_digits(return_X_y=True)
    names = np.array(list("jihgfedcba"))[digits]
    fit, test, y, truth = train_test_split(images, names, random_state=0)
    ours, theirs = (
        log_loss(truth, model.fit(fit, y).predict_proba(test), labels=model.classes_)
        for model in (
            CalibratedClassifier(MultinomialNB()),
            CalibratedClassifierCV(MultinomialNB()),
        )
    )
    assert ours < min(0.9 * theirs, 0.33)


def test_in_a_pipeline_and_a_search():
    pipeline = make_pipeline(StandardScaler(), CalibratedClassifier(GaussianNB()))
    grid = {"calibratedclassifier__method": ["none", "auto"]}
    grid["calibratedclassifier__estimator__var_smoothing"] = [1e-9, 1e-2]
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3).fit(X, Y)
    assert search.best_params_["calibratedclassifier__method"] == "auto"
    assert (pickle.loads(pickle.dumps(search)).predict_proba(X) == search.predict_proba(X)).all()


def test_a_fitted_classifier_is_not_fitted_again():
    fitted = GaussianNB().fit(X[:1_000], Y[:1_000])
    means = fitted.theta_.copy()
    model = CalibratedClassifier(FrozenEstimator(fitted)).fit(X[1_000:2_000], Y[1_000:2_000])
    after, before = (log_loss(Y[2_000:], m.predict_proba(X[2_000:])) for m in (model, fitted))
    assert (fitted.theta_ == means).all() and after < 0.9 * before


def test_groups_keep_copies_out_of_the_calibrators_rows():
    copies = np.tile(np.arange(500), 4)
    leaky, whole = (
        CalibratedClassifier(KNeighborsClassifier(3)).fit(X[copies], Y[copies], groups=given)
        for given in (None, copies)
    )
    losses = [log_loss(Y[500:], model.predict_proba(X[500:])) for model in (leaky, whole)]
    assert losses[1] < 0.9 * losses[0]


def test_decisions_that_are_not_a_score_for_each_class_are_refused():
    three = np.arange(len(Y)) % 3
    with pytest.raises(InputError, match="pairs of classes"):
        CalibratedClassifier(SVC(decision_function_shape="ovo")).fit(X[:90], three[:90])
    with pytest.raises(InputError, match="class 7 has one row"):
        CalibratedClassifier(LinearSVC()).fit(X[:90], [7, *three[:89]])


def test_weights_reach_the_last_step_of_a_pipeline():
    model = CalibratedClassifier(make_pipeline(StandardScaler(), GaussianNB()))
    model.fit(X, Y, sample_weight=np.where(Y, 1.5, 0.5))
    assert model.estimator_[-1].class_prior_ == pytest.approx([0.25, 0.75], abs=0.02)
