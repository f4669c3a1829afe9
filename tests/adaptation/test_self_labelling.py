import numpy as np

from dpmbias.adaptation import NoAdaptation, SelfLabelling
from dpmbias.adaptation._methods.self_labelling import most_confident


def test_rows_above_their_class_mean_compete_by_their_lead():
    scores = np.array(
        [
            [5.0, 4.9, 0],  # The highest score, but the smallest lead.
            [4.0, 0.0, 0],
            [4.5, 2.0, 0],
            [1.0, -9, -9],  # The largest lead, but below the mean.
            [0.0, 3.0, 0],  # Alone in its class, so not above its mean.
        ]
    )
    assert most_confident(scores, 2).tolist() == [1, 2]


def test_picks_accumulate_and_the_result_is_the_svm_trained_with_them(shifted):
    case = shifted(rows=90, spread=1)
    method = SelfLabelling(rounds=4, C=0.1).fit(case.X, case.y, X_target=case.target)
    assert len(set(method.picked_)) == 24
    assert np.bincount(method.picked_labels_).tolist() == [8, 8, 8]
    X = np.vstack([case.X, case.target[method.picked_]])
    plain = NoAdaptation(C=0.1).fit(X, np.append(case.y, method.picked_labels_), X_target=X)
    np.testing.assert_allclose(method.decision_function(X), plain.decision_function(X), atol=0.08)


def test_it_stops_when_the_target_offers_nothing(shifted):
    case = shifted()
    assert SelfLabelling(C=1).fit(case.X, case.y, X_target=case.target[:1]).picked_.size == 0
