import numpy as np
import pytest
from sklearn import metrics
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from rfsense.core.errors import InputError
from rfsense.learning import confusion, cross_predict, make_folds, roc


def test_folds_keep_groups_whole_and_every_class_in_training():
    groups = np.repeat(np.arange(9), [5, 50, 3, 8, 8, 8, 1, 20, 2])
    labels = np.array(list("aabbbccdd"))[groups]
    for seed in range(10):
        folds = make_folds(labels, groups, folds=4, seed=seed)
        assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(groups)))
        for train, test in folds:
            assert not set(groups[train]) & set(groups[test])
            assert set(labels[train]) == set("abcd")


def test_holding_groups_out_exposes_a_classifier_that_learns_the_group(rng):
    groups = np.repeat(np.arange(60), 10)
    labels = groups % 3
    features = rng.normal(size=(60, 8))[groups] + 0.01 * rng.normal(size=(600, 8))

    def accuracy(by):
        return cross_predict(
            KNeighborsClassifier(1), features, labels, make_folds(labels, by)
        ).confusion.accuracy

    assert accuracy(None) == 1
    assert accuracy(groups) < 0.5


def test_scores_follow_the_classes_on_any_number_of_threads(rng):
    labels = np.repeat(["no", "yes"], 40)
    features = rng.normal(size=(80, 2)) + 3 * (labels == "yes")[:, None]
    one, two = (cross_predict(SVC(), features, labels, make_folds(labels, None), jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(one.scores, two.scores)
    assert roc(one.truth == "yes", one.scores[:, 1]).area > 0.98


def test_scores_agree_with_scikit_learn(rng):
    truth, predicted = rng.integers(4, size=(2, 200))
    matrix = confusion(truth, predicted)
    np.testing.assert_array_equal(matrix.counts, metrics.confusion_matrix(truth, predicted))
    expected = metrics.precision_recall_fscore_support(truth, predicted)[:3]
    np.testing.assert_allclose([matrix.precision, matrix.recall, matrix.f1], expected)
    assert confusion([0, 1], [0, 0]).precision == [0.5, None]


def test_impossible_splits_name_the_cause():
    with pytest.raises(InputError, match="only one group"):
        make_folds([0, 1], [7, 7])
    with pytest.raises(InputError, match="single class"):
        cross_predict(SVC(), [[0.0], [1.0]], [0, 1], make_folds([0, 1], [0, 1]))
