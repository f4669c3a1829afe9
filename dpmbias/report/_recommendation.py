"""Which way to merge: one detector for each way and class, scored on the same held-out images."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from dpmbias._errors import InputError
from dpmbias._match_sample import match_sample
from dpmbias.curation import FULL_COVERAGE, Fix, Labelling, MergePlan, merged_samples
from dpmbias.data import Dataset, Sample
from dpmbias.detection import Detector, detect_together, fit_together
from dpmbias.metrics import Estimate, Ranking, Resampler
from dpmbias.report._findings import counted, quoted
from dpmbias.report._labels import LabelAudit
from dpmbias.report._sampling import Sampler
from dpmbias.report._ways import Merge, Way, faults, ways_to_merge
from dpmbias.studies import USEFUL_AP, clear
from dpmbias.svm import WORLD

LEAST_GAIN = 0.02  # of AP, for which a less preferred way is chosen
FEWEST_TESTED = 10  # objects of a class

_TRAINING_IMAGES = 250  # of all datasets together
_TEST_IMAGES = 200
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClassScores:
    """One class's `ap` by way, on so many `images` of some `datasets`.

    It `is_confirmed` if a teacher found those fully labelled, and not merely no fault in them.
    """

    ap: dict[Way, Estimate]
    datasets: list[str]
    images: int
    is_confirmed: bool

    @property
    def is_strong(self) -> bool:
        return max(estimate.value for estimate in self.ap.values()) >= USEFUL_AP


@dataclass
class Recommendation:
    """The `ways` to merge, their `scores` by class number, and the `fixes` of the undone one."""

    ways: dict[Way, Merge]
    scores: dict[int, ClassScores] = field(default_factory=dict)
    fixes: list[Fix] = field(default_factory=list)

    @property
    def means(self) -> dict[Way, Estimate]:
        """Over the classes whose models are strong enough, for the ways that have all of them."""
        strong = [scores.ap for scores in self.scores.values() if scores.is_strong]
        return {
            way: Estimate.mean([ap[way] for ap in strong])
            for way in self.ways
            if strong and all(way in ap for ap in strong)
        }

    @property
    def way(self) -> Way:
        return choose([way for way, merge in self.ways.items() if not merge.lost], self.means)


def choose(ways: Sequence[Way], means: Mapping[Way, Estimate]) -> Way:
    """The first of `ways` that none of the others clearly beats by `LEAST_GAIN`."""
    measured = [way for way in ways if way in means]

    def is_beaten(way: Way) -> bool:
        gains = (means[other] - means[way] for other in measured if way in means)
        return any(clear(gain) > 0 and gain.value >= LEAST_GAIN for gain in gains)

    return next(way for way in ways if not is_beaten(way))


def recommend(labels: LabelAudit, *, full: bool, device: str) -> Recommendation:
    result, plan = Recommendation(ways_to_merge(labels)), labels.plan
    if len(result.ways) == 1:
        return result
    faulty = {number for _, number in faults(labels)}
    numbers = [number for number in plan.label_map.wanted if plan.label_map.holders(number)]
    if Way.LEFT_OUT not in result.ways or result.ways[Way.LEFT_OUT].lost:
        numbers = [number for number in numbers if number in faulty]
    sampler = Sampler(1, list(map(labels.spec, numbers)), "detect", labels.options.seed, full)
    chosen = _training_images(plan, sampler)
    if Way.UNDONE in result.ways:
        result.fixes = labels.proposals(result.ways[Way.UNDONE].plan, chosen)

    sources = {number: _fully_labelled(labels, number) for number in numbers}
    tested = _test_images(labels, chosen, sources, sampler)
    merged = {
        way: _merged(merge.plan, result.fixes if way is Way.UNDONE else (), set(chosen))
        for way, merge in result.ways.items()
    }
    resampler = Resampler(len(tested), seed=labels.options.seed)
    for number, (names, is_confirmed) in sources.items():
        spec = labels.spec(number)
        own = [next((it for it in copies if it.dataset in names), None) for copies in tested]
        if sum((~it.objects(spec)[1]).sum() for it in own if it) < FEWEST_TESTED:
            continue
        training = {w: its for w, its in merged.items() if any(it.knows(spec) for it in its)}
        is_unchanged = number not in faulty and _same_images(result.ways, Way.UNDONE, Way.PLAIN)
        if is_unchanged:
            training.pop(Way.UNDONE, None)
        if rankings := _rankings(labels, number, training, own, device):
            if is_unchanged:
                rankings[Way.UNDONE] = rankings[Way.PLAIN]
            ap = {way: resampler.ap(ranking) for way, ranking in rankings.items()}
            used = [name for name in names if any(it and it.dataset == name for it in own)]
            result.scores[number] = ClassScores(ap, used, sum(map(bool, own)), is_confirmed)
    return result


def _same_images(ways: Mapping[Way, Merge], one: Way, other: Way) -> bool:
    return one in ways and ways[one].plan is ways[other].plan


def _in_proportion(
    plan: MergePlan, samples: Sequence[Sample], limit: int, sampler: Sampler
) -> set[Sample]:
    """About `limit` of the samples, in which each dataset keeps its share."""
    chosen: set[Sample] = set()
    for dataset in plan.datasets:
        if own := [sample for sample in samples if sample.dataset == dataset.name]:
            share = -(-limit * len(own) // len(samples))
            chosen.update(sampler.sample(dataset.with_samples(own, {}), share, share // 4))
    return chosen


def _training_images(plan: MergePlan, sampler: Sampler) -> list[Sample]:
    """Some pictures of the training split, with their copies, of which each way keeps one."""
    entries = [entry for entry in plan.kept if entry.split == "train"]
    chosen = _in_proportion(plan, [entry.sample for entry in entries], _TRAINING_IMAGES, sampler)
    return [
        each.sample
        for entry in entries
        if entry.sample in chosen
        for each in (entry, *(copy for copy, _ in entry.copies))
    ]


def _fully_labelled(labels: LabelAudit, number: int) -> tuple[list[str], bool]:
    """The datasets that a teacher found full, and True; else those that nothing speaks against."""
    full, undoubted = [], []
    lacking = {gap.other for gap in labels.plan.record.label_gaps() if gap.number == number}
    for dataset in labels.plan.datasets:
        if dataset.name in lacking:  # as the pictures that it shares with another show
            continue
        if dataset.exhaustive and labels.plan.label_map.images[dataset.name][number]:
            verdict = labels.verdicts[dataset.name, number]
            coverage = verdict.coverage if verdict.is_trusted else None
            if verdict.labelling is Labelling.FULL:
                full.append(dataset.name)
            elif coverage is None or coverage.share.value >= FULL_COVERAGE:
                undoubted.append(dataset.name)
    return full or undoubted, bool(full)


def _test_images(
    labels: LabelAudit,
    training: Iterable[Sample],
    sources: Mapping[int, tuple[list[str], bool]],
    sampler: Sampler,
) -> list[list[Sample]]:
    """Held-out pictures that nothing has learnt from, each as its copies in the `sources`."""
    plan = labels.plan
    picture = dict(zip(plan.record.samples, plan.record.duplicates.versions.tolist(), strict=True))
    teachers = {verdict.teacher for verdict in labels.verdicts.values() if verdict.teacher}
    learnt = {picture[it] for its in (training, *(t.training for t in teachers)) for it in its}
    names = {name for its, _ in sources.values() for name in its}
    pictures = []
    for entry in plan.kept:
        copies = [each.sample for each in (entry, *(copy for copy, _ in entry.copies))]
        if entry.split != "train" and learnt.isdisjoint(map(picture.get, copies)):
            pictures.append([sample for sample in copies if sample.dataset in names])
    chosen = _in_proportion(plan, [its[0] for its in pictures if its], _TEST_IMAGES, sampler)
    return [copies for copies in pictures if copies and copies[0] in chosen]


def _merged(plan: MergePlan, fixes: Sequence[Fix], chosen: Collection[Sample]) -> list[Dataset]:
    """The chosen images as the merge writes them: whatever has no box is background."""
    entries = [entry for entry in plan.kept if entry.sample in chosen]
    by_source = defaultdict(list)
    for entry, sample in zip(entries, merged_samples(plan, fixes, entries), strict=True):
        by_source[entry.sample.dataset].append(sample)
    return [Dataset(samples, name=name, background=True) for name, samples in by_source.items()]


def _rankings(
    labels: LabelAudit,
    number: int,
    training: Mapping[Way, Sequence[Dataset]],
    tested: Sequence[Sample | None],
    device: str,
) -> dict[Way, Ranking]:
    """Nothing, if the detectors can't be trained. A test image that is None counts as empty."""
    spec, seed, n_jobs = labels.spec(number), labels.options.seed, labels.options.n_jobs
    if Way.PLAIN not in training:
        return {}
    features = labels.features(spec)
    models = {
        way: Detector(
            str(spec), features=features, method="pooled", device=device, seed=seed, n_jobs=n_jobs
        )
        for way in training
    }
    text = "training %s for %s on %d images, to compare the ways to merge"
    images = sum(map(len, training[Way.PLAIN]))
    _log.info(text, counted(len(models), "model"), quoted(spec), images)
    try:
        fit_together([(models[way], its) for way, its in training.items()], n_jobs=n_jobs)
    except InputError as error:
        _log.warning("%s", error)
        return {}
    samples = [sample for sample in tested if sample]
    asked = [(model, WORLD) for model in models.values()]
    found = dict(zip(samples, detect_together(asked, samples, n_jobs=n_jobs), strict=True))
    rankings = {}
    for position, way in enumerate(models):
        matches = []
        for sample in tested:
            detections = found[sample] if sample else None
            its = detections[position] if detections else None
            matches.append(match_sample(sample or samples[0], its, spec, "all-point"))
        rankings[way] = Ranking.of_matches(matches)
    return rankings
