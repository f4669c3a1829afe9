"""A training and a test split that the user gives, in place of those that a dataset has."""

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias.data._dataset import Dataset
from dpmbias.data._sample import Sample
from dpmbias.data._splits import TESTING_SPLITS, TRAINING_SPLITS

GIVEN_SPLITS = ("train", "test")


def with_splits(
    dataset: Dataset, train: PathLike | None = None, test: PathLike | None = None
) -> Dataset:
    """The dataset with just these two splits, each anything that `Dataset.select` takes.

    One that is left out is the dataset's own split of that kind, or else all of it, less the other.
    """
    if train is None and test is None:
        return dataset
    whole = dataset.with_samples(dataset)
    whole.split = None
    trained, tested = (_members(whole, which) for which in (train, test))
    if both := [sample.name for sample in whole if sample in trained and sample in tested]:
        raise InputError(
            f"{dataset.name}: {len(both)} image(s) are given both for training and for testing, "
            f"such as {both[0]}"
        )
    trained = trained or _own(whole, TRAINING_SPLITS) - tested
    tested = tested or _own(whole, TESTING_SPLITS) - trained
    if not (trained and tested):
        lacking = "test" if trained else "train"
        raise InputError(f"{dataset.name}: {train or test} leaves no image to {lacking} on")
    splits = {
        name: [position for position, sample in enumerate(whole) if sample in members]
        for name, members in zip(GIVEN_SPLITS, (trained, tested), strict=True)
    }
    return whole.with_samples(whole, splits)


def _members(dataset: Dataset, which: PathLike | None) -> set[Sample]:
    return set() if which is None else set(dataset.select(which))


def _own(dataset: Dataset, names: tuple[str, ...]) -> set[Sample]:
    name = next((name for name in names if name in dataset.splits), None)
    return set(dataset if name is None else dataset.select(name))
