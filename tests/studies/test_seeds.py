"""Several seeds against the same study run once under each, and against Student's t."""

import numpy as np
import pytest
from scipy import stats

from dpmbias import study
from dpmbias.metrics import DRAWS, Estimate
from dpmbias.studies._engine.seeds import over_seeds, shared_resamplers


def exact(values):
    return over_seeds([Estimate(value, np.full(DRAWS, value)) for value in values])


@pytest.mark.parametrize("seeds", [2, 3, 5, 10])
def test_without_test_noise_a_difference_gets_the_paired_t_interval(seeds):
    random = np.random.default_rng(seeds)
    one = random.random(seeds)
    other = one + random.normal(0, 0.01, seeds)
    value, low, high = (exact(one) - exact(other)).interval
    expected = np.array(stats.ttest_rel(one, other).confidence_interval())
    assert value == pytest.approx(np.mean(one - other))
    assert np.array([low, high]) - value == pytest.approx(expected - value, rel=0.12)


def test_seeds_that_test_on_the_same_images_do_not_narrow_the_interval():
    right = np.random.default_rng(0).random(200) < 0.5
    (alone,) = shared_resamplers([range(200)], 0)
    both = shared_resamplers([range(200), range(199, -1, -1)], 0)
    twice = over_seeds([both[0].mean(right), both[1].mean(right[::-1])])
    assert twice.interval == pytest.approx(alone.mean(right).interval)


def test_seeds_give_the_mean_of_separate_studies_and_resume_from_one(feature_files, tmp_path):
    paths, options = feature_files(), {"tune": False, "n_jobs": 1, "out": tmp_path / "out"}
    singles = [study("seen", paths, "car", seed=seed, **options) for seed in (4, 5, 6)]
    work = set((tmp_path / "out/work").iterdir())
    result = study("seen", paths, "car", seed=4, seeds=3, **options)
    assert set((tmp_path / "out/work").iterdir()) == work
    assert result.record["seeds"] == [4, 5, 6]
    for (trial, outcome), record in zip(
        result.outcomes.items(), result.record["results"], strict=True
    ):
        aps = [single.outcomes[trial].ap.value for single in singles]
        assert (record["ap_by_seed"], outcome.ap.value) == (aps, pytest.approx(np.mean(aps)))
        assert 0 <= record["low"] <= record["ap"] <= record["high"] <= 1
    tests = {single.record["datasets"][0]["test"]["fingerprint"] for single in singles}
    assert len(tests) == 3
    gains = [single.tables["gain"].rows[-1][2].value for single in singles]
    low, high = stats.ttest_1samp(gains, 0).confidence_interval()
    found = result.tables["gain"].rows[-1][2]
    assert found.high - found.low > high - low > 0
    assert "means over 3 seeds" in result.findings[-1]
    assert "one seed" in singles[0].findings[-1]


def test_naming_is_averaged_over_seeds(feature_files):
    def figures(**options):
        tables = study("name", feature_files(rows=30), "car", tune=False, **options).tables
        return [*tables["bias"].rows[0][2:], tables["classifier"].rows[0][1].value]

    np.testing.assert_allclose(figures(seeds=2), np.mean([figures(), figures(seed=1)], axis=0))
