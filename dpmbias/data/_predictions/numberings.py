"""The ways to name a file's class numbers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dpmbias._errors import worded
from dpmbias.data._classes import ClassSpec
from dpmbias.data._dataset import Dataset, class_order, declared_classes
from dpmbias.data._predictions.evidence import Option, Rank
from dpmbias.data._predictions.results import Results

# COCO's 91 ids, of which its 80 classes skip those marked "-".
_COCO = (
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,"
    "fire hydrant,-,stop sign,parking meter,bench,bird,cat,dog,horse,sheep,"
    "cow,elephant,bear,zebra,giraffe,-,backpack,umbrella,-,-,"
    "handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove,"
    "skateboard,surfboard,tennis racket,bottle,-,wine glass,cup,fork,knife,spoon,"
    "bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,"
    "cake,chair,couch,potted plant,bed,-,dining table,-,-,toilet,"
    "-,tv,laptop,mouse,remote,keyboard,cell phone,microwave,oven,toaster,"
    "sink,refrigerator,-,book,clock,vase,scissors,teddy bear,hair drier,toothbrush"
)
_COCO_IDS = {key: name for key, name in enumerate(_COCO.split(","), 1) if name != "-"}
_IN_VOC = {
    "motorcycle": "motorbike",
    "airplane": "aeroplane",
    "couch": "sofa",
    "potted plant": "pottedplant",
    "dining table": "diningtable",
    "tv": "tvmonitor",
}


@dataclass(eq=False, kw_only=True)
class Numbering(Option):
    """The name of each class number. `is_stated` if a file beside the results gives the names."""

    names: Mapping[int, str]
    is_stated: bool = False


def stated_numberings(results: Results) -> Iterator[Numbering]:
    """Those of the names beside the results. A list does not say where it starts to count."""
    for file, names in results.name_lists.items():
        if list(names) == list(range(len(names))):
            its = list(_counted(list(names.values()), file, Rank.CONVENTION, results))
        else:
            its = [_numbering(names, f"the numbers in {file}", "listed-ids", Rank.CONVENTION)]
        for numbering in its:
            numbering.is_stated = True
            yield numbering


def guessed_numberings(
    results: Results, dataset: Dataset, specs: Sequence[ClassSpec]
) -> Iterator[Numbering]:
    """Those that the dataset, the user's classes and a model trained on COCO suggest."""
    ids, order = dataset.load_report.category_ids, class_order(dataset)
    has_ids = bool(ids) and results.first_number is None
    if ids:
        rank = Rank.CONVENTION if has_ids else Rank.POSSIBLE
        yield _numbering(ids, f"the category ids of {dataset.name}", "category-ids", rank)
    given = [spec.name for spec in specs]
    if declared_classes(dataset):
        rank = Rank.LIKELY if has_ids else Rank.CONVENTION
        yield from _counted(order, f"the classes of {dataset.name}", rank, results)
        yield from _counted(given, worded("classes", "--class"), Rank.POSSIBLE, results)
        yield from _counted(sorted(order), "the alphabet", Rank.FAR_FETCHED, results)
    else:
        yield from _counted(given, worded("classes", "--class"), Rank.LIKELY, results)
        yield from _counted(order, "the alphabet", Rank.POSSIBLE, results)
    digits = {int(name): name for name in order if name.isdecimal()}
    yield _numbering(digits, "the classes whose names they are", "as-names", Rank.LIKELY)
    coco = {
        key: _IN_VOC[name] if _IN_VOC.get(name) in order and name not in order else name
        for key, name in _COCO_IDS.items()
    }
    yield _numbering(coco, "COCO's ids", "coco-91", Rank.FAR_FETCHED)
    for start in (0, 1):
        yield Numbering(
            names=dict(enumerate(coco.values(), start)),
            description=f"COCO's 80 classes, from {start}",
            words=("coco-80", f"from-{start}"),
            rank=Rank.FAR_FETCHED,
        )


def _counted(names: list[str], source: str, rank: Rank, results: Results) -> Iterator[Numbering]:
    """A list of names, counted from 0, from 1, and with COCO's gaps if it is as long as COCO's."""
    for start in (0, 1):
        its_rank = rank if results.first_number in (None, start) else Rank.FAR_FETCHED
        description = f"the order of {source}, from {start}"
        yield _numbering(dict(enumerate(names, start)), description, f"from-{start}", its_rank)
    if len(names) == len(_COCO_IDS):
        its_rank = rank if results.first_number is None else Rank.FAR_FETCHED
        numbered = dict(zip(_COCO_IDS, names, strict=True))
        yield _numbering(numbered, f"the order of {source}, with COCO's ids", "coco-91", its_rank)


def _numbering(names: Mapping[int, str], description: str, word: str, rank: Rank) -> Numbering:
    return Numbering(names=names, description=description, words=(word,), rank=rank)
