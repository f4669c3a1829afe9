"""What the audit samples, which classes it takes, and what it advises."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

import dpmbias as db
from dpmbias.curation import measure, shared_classes
from dpmbias.data._classes import ClassSpec
from dpmbias.metrics._bootstrap import Estimate
from dpmbias.report._checks.boxes import _rank_test
from dpmbias.report._checks.merging import MERGED, OWN, SHARED, TAILORED, UNDECIDED, advice, merging
from dpmbias.report._checks.transfer import transfer, weak_models
from dpmbias.report._findings import Finding
from dpmbias.report._models import Comparison
from dpmbias.report._plan import Plan
from dpmbias.report._summary import headline, worst_first


def noise_dataset(name, counts, seed=0):
    labels = [label for label, count in counts.items() for _ in range(count)]
    images = np.random.default_rng(seed).integers(0, 256, (len(labels), 16, 16, 3), np.uint8)
    return db.Dataset.from_arrays(images, [[0, 0, 9, 9]] * len(labels), labels, name=name)


def plan_for(datasets, **options):
    options = {"task": "detect", "full": False, "features": None, "seed": 0, "n_jobs": 1} | options
    return Plan(measure(datasets), datasets, [ClassSpec.parse("car")], **options)


def test_large_datasets_are_sampled_by_seed_and_keep_their_rare_class():
    datasets = [
        noise_dataset("big", {"car": 60, "dog": 1000}),
        noise_dataset("small", {"car": 30}, 1),
    ]
    plans = [plan_for(datasets, **options) for options in ({}, {}, {"seed": 1}, {"full": True})]
    first, again, other, full = (list(plan.splits["big"].train) for plan in plans)
    assert first == again != other
    assert len(first) < len(full) == 1060 - len(plans[3].splits["big"].test)
    assert sum(sample.has("car") for sample in first) == sum(sample.has("car") for sample in full)
    assert [plan.sampled for plan in plans] == [True, True, True, False]


def test_no_model_trains_on_a_copy_of_any_test_image():
    original = noise_dataset("original", {"car": 60})
    copied = db.Dataset([db.Sample(s.read(), s.boxes, "car") for s in original[::-1]], name="copy")
    plan = plan_for([original, copied])
    trained, tested = (
        {s.read().tobytes() for split in plan.splits.values() for s in getattr(split, part)}
        for part in ("train", "test")
    )
    assert len(trained) + len(tested) == len(trained | tested) == 60
    assert min(plan.leaks.values()) > 0


def test_the_default_classes_are_shared_most_widely_and_then_best_in_the_poorest():
    datasets = [
        noise_dataset("a", {"dog": 90, "Car": 20, "bus": 50, "cat": 40}),
        noise_dataset("b", {"dog": 90, "car": 20, "bus": 10, "cat": 40}),
        noise_dataset("c", {"dog": 2, "CAR": 20, "bus": 50, "cat": 9}),
    ]
    assert [words.name for words in shared_classes(datasets, ())] == ["Car", "bus", "cat", "dog"]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ((0.50, 0.51, 0.49, 0.52), UNDECIDED),
        ((0.50, 0.30, 0.30, 0.48), OWN),
        ((0.30, 0.50, 0.51, 0.52), MERGED),
        ((0.30, 0.40, 0.50, 0.51), SHARED),
        ((0.40, 0.30, 0.30, 0.50), TAILORED),
    ],
)
def test_the_advice_is_the_simplest_model_that_none_clearly_beats(scores, expected):
    rng = np.random.default_rng(0)
    estimates = [Estimate(score, rng.normal(score, 0.02, 1000)) for score in scores]
    assert advice(dict(zip((OWN, MERGED, SHARED, TAILORED), estimates, strict=True))) == expected


def test_large_photos_shrink_with_their_boxes_unless_the_objects_are_small():
    rng = np.random.default_rng(0)
    photos = rng.integers(0, 256, (3, 12, 16, 3), np.uint8).repeat(100, axis=1).repeat(100, axis=2)
    datasets = [
        db.Dataset.from_arrays(photos, [[100, 200, 100 + side, 200 + side]] * 3, "car", name=name)
        for name, side in (("near", 400), ("far", 80))
    ]
    plan = plan_for(datasets)
    (near, *_), (far, *_) = plan.datasets
    assert near.read().shape == (548, 730, 3)
    np.testing.assert_allclose(
        near.boxes[0] / 730, np.array([100, 200, 500, 600]) / 1600, atol=1e-3
    )
    np.testing.assert_allclose(near.boxes[0] / near.scale, [100, 200, 500, 600])
    assert far == datasets[1][0]
    assert plan.groups[near] == plan.groups[far]


CAR = ClassSpec.parse("car")
DIFFER = Finding("naming", "warning", "", 0.9, "90%", "naming")


def comparison_of(names, score):
    """Outcomes whose AP is `score(sources, test)`, give or take a point."""
    rng, planned = np.random.default_rng(0), Comparison((CAR,), tuple(names), {})
    aps = {trial: score(trial.sources, trial.test) for trial in planned.trials()}
    outcomes = {
        t: SimpleNamespace(ap=Estimate(ap, rng.normal(ap, 0.01, 1000))) for t, ap in aps.items()
    }
    return Comparison((CAR,), tuple(names), outcomes)


def findings_of(comparison):
    content = *transfer(comparison), *merging(comparison, summary=True)
    return [f for f in (*content, *weak_models([comparison])) if isinstance(f, Finding)]


@pytest.mark.parametrize(
    ("own", "merged", "expected"),
    [
        ((0.5, 0.5), (0.4, 0.4), "and a plain merge has a cost."),
        ((0.5, 0.5), (0.6, 0.6), "but merging them helps."),
        ((0.5, 0.5), (0.72, 0.44), "Merging helps some of them, and hurts others."),
        ((0.5, 0.5), (0.5, 0.5), "Merging has no clear effect."),
        ((0.15, 0.1), (0.05, 0.02), "The models are too weak to say what merging does."),
    ],
)
def test_the_headline_follows_from_what_merging_does(own, merged, expected):
    def score(sources, test):
        return (merged if sources[1:] else own)["ab".index(test)] * (test in sources)

    findings = worst_first([DIFFER, *findings_of(comparison_of("ab", score))])
    assert headline(findings, False).endswith(expected)
    assert headline([DIFFER], False).endswith("What merging does could not be measured.")


@pytest.mark.parametrize("away", [0.0, 0.15])
def test_weak_models_give_no_warning_and_no_fine(away):
    findings = findings_of(comparison_of("ab", lambda s, test: 0.15 if test in s else away))
    assert [(f.kind, f.level, f.datasets) for f in findings] == [
        ("weak model", "unclear", ("a", "b"))
    ]


def test_no_sentence_sets_a_number_against_itself():
    texts = [finding.text for finding in findings_of(comparison_of("ab", lambda *_: 0.97))]
    assert len(texts) == 4
    assert [text.count("97") for text in texts] == [1, 0, 1, 1]


@pytest.mark.parametrize(("count", "values"), [(1, 9), (12, 1), (12, 3), (40, 1000), (300, 20)])
def test_the_rank_test_is_scipys(count, values):
    random = np.random.default_rng(0)
    high, low = 1.3 * random.integers(values, size=count), random.integers(values, size=25)
    peer = mannwhitneyu(high, low, alternative="greater", method="asymptotic")
    p_value = peer.pvalue if values > 1 else 1
    assert _rank_test(high, low) == pytest.approx((peer.statistic / count / 25, p_value))
