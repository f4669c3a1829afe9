"""Get the datasets of Khosla et al. (2012), and write the TOML files that name them.

python data_scripts/get_datasets.py datasets pennfudan
python data_scripts/get_datasets.py datasets voc2007 caltech101 labelme sun09
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import click
from archives import download, unpack, verify

from dpmbias import InputError


@dataclass(frozen=True)
class Archive:
    """`inner` are archives inside it; `folder` is where it goes within its dataset's folder."""

    url: str
    md5: str | None = None
    inner: tuple[str, ...] = ()
    folder: str = ""

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


VOC = "https://thor.robots.ox.ac.uk/pascal/VOC/voc2007/"
LABELME = "http://groups.csail.mit.edu/vision/LabelMe/Benchmarks/spain/"
SUN = "http://groups.csail.mit.edu/vision/SUN/Hcontext/data/"

ARCHIVES = {
    "voc2007": [
        Archive(VOC + "VOCtrainval_06-Nov-2007.tar", "c52e279531787c972589f7e41ab4ae64"),
        Archive(VOC + "VOCtest_06-Nov-2007.tar", "b6e924de25625d8de591ea690078ad9f"),
    ],
    "caltech101": [
        Archive(
            "https://data.caltech.edu/records/mzrjq-6wc02/files/caltech-101.zip",
            "3138e1922a9193bfa496528edbbc45d0",
            inner=("101_ObjectCategories.tar.gz", "Annotations.tar"),
        )
    ],
    "labelme": [
        Archive(LABELME + "training.tar.gz", folder="train"),
        Archive(LABELME + "test.tar.gz", folder="test"),
    ],
    "sun09": [
        Archive(SUN + "sun09.tar", "fd2679cddee3198976086f01eb112f1a"),
        Archive(SUN + "datasetMat.tar", "d8f02fef3872cfad10e76c10927f47ef"),
    ],
    "pennfudan": [Archive("https://www.cis.upenn.edu/~jshi/ped_html/PennFudanPed.zip")],
}
PAPER_FORMATS = {
    "voc2007": "voc",
    "labelme": "labelme-xml",
    "caltech101": "caltech101",
    "sun09": "sun09",
}

PAPER_CLASSES = """\
version = 1
# The words after the first are Caltech101's folders.
classes = [
    "bird,emu,flamingo,flamingo_head,ibis,pigeon,rooster",
    "car,car_side",
    "chair,windsor_chair",
    "dog,dalmatian",
    "person,faces,faces_easy",
]
"""
PENNFUDAN = """\
version = 1
classes = ["person"]

[datasets]
penn = { path = "pennfudan", split = "PennPed*" }
fudan = { path = "pennfudan", split = "FudanPed*" }
"""


def marker(root: Path, dataset: str) -> Path:
    """The file that says that a dataset was unpacked to its end."""
    return root / "archives" / f"{dataset}.unpacked"


def get(dataset: str, root: Path, own: dict[str, Path]) -> None:
    """Unpack a dataset into `root/dataset`, from the user's `own` archives or by downloading."""
    if marker(root, dataset).exists() and (root / dataset).is_dir():
        click.echo(f"{dataset}: already in {root / dataset}", err=True)
        return
    marker(root, dataset).unlink(missing_ok=True)
    for archive in ARCHIVES[dataset]:
        file = own.get(archive.name, root / "archives" / archive.name)
        if file.exists():
            verify(file, archive.md5)
        else:
            click.echo(f"{dataset}: downloading {archive.url}", err=True)
            download(archive.url, file, md5=archive.md5)
        click.echo(f"{dataset}: unpacking {file}", err=True)
        folder = root / dataset / archive.folder
        unpack(file, folder)
        for inner in [path for name in archive.inner for path in folder.rglob(name)]:
            unpack(inner, folder)
            inner.unlink()
    marker(root, dataset).parent.mkdir(exist_ok=True)
    marker(root, dataset).touch()


def write_settings(root: Path) -> None:
    """Name the datasets that are complete. The user's edits are kept."""
    ready = {name for name in ARCHIVES if marker(root, name).exists()}
    tables = {
        name: f'\n[datasets.{name}]\npath = "{name}"\nformat = "{form}"\n'
        for name, form in PAPER_FORMATS.items()
        if name in ready
    }
    if "pennfudan" in ready and not (root / "pennfudan.toml").exists():
        _write(root / "pennfudan.toml", PENNFUDAN)
    if tables:
        path = root / "paper.toml"
        before = path.read_text(encoding="utf-8") if path.exists() else PAPER_CLASSES
        if new := [table for name, table in tables.items() if f"[datasets.{name}]" not in before]:
            _write(path, before + "".join(new))


def _write(path: Path, text: str) -> None:
    part = path.with_suffix(".part")
    part.write_text(text, encoding="utf-8")
    part.replace(path)
    click.echo(f"wrote {path}")


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("datasets", type=click.Choice(list(ARCHIVES)), nargs=-1, required=True)
@click.option(
    "--archive",
    "files",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    help="An archive that you already have, under its original name.",
)
def main(folder: Path, datasets: tuple[str, ...], files: tuple[Path, ...]) -> None:
    """Download and unpack datasets into FOLDER. Run it again to resume."""
    names = [archive.name for dataset in datasets for archive in ARCHIVES[dataset]]
    for file in files:
        if file.name not in names:
            raise click.BadParameter(
                f"{file} is none of {', '.join(names)}", param_hint="--archive"
            )
    failed = False
    for dataset in datasets:
        try:
            get(dataset, folder, {file.name: file for file in files})
            write_settings(folder)
        except (InputError, OSError) as error:
            click.echo(f"error: {error}", err=True)
            failed = True
    sys.exit(2 if failed else 0)


if __name__ == "__main__":
    main()
