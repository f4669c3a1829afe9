"""The names that Label Studio gives to uploaded files, which all of its exports keep."""

import os
import re
from collections import defaultdict

from dpmbias.data._filenames import image_stem
from dpmbias.data._formats.record import Record, Source

# Eight hex digits and a hyphen for an upload; with two underscores, for a downloaded copy.
_PREFIX = re.compile(r"(?:[0-9a-f]{8}__)?[0-9a-f]{8}-|[0-9a-f]{8}__")


def uploaded_stem(name: str) -> str | None:
    """The stem behind the prefix of a file's name, or None if it has no prefix."""
    prefix = _PREFIX.match(name)
    return image_stem(name[prefix.end() :]) if prefix else None


def server_stem(image: str) -> str:
    """An image's stem as the server keeps it: with underscores for spaces, and no punctuation."""
    return re.sub(r"[^-\w.]", "", image_stem(os.path.basename(image)).replace(" ", "_"))


def find_uploads(
    lost: list[Record], taken: set[str], source: Source, *, is_label_studio: bool
) -> dict[int, list[str]]:
    """The originals of records that found no image, by their position in `lost`.

    Images in `taken` have an annotation already. Two uploads of one name can't be told apart.
    """
    names = {position: _name(record) for position, record in enumerate(lost)}
    stems = {position: stem for position, name in names.items() if (stem := uploaded_stem(name))}
    # Where every prefix is a number, they are dates or counters.
    if not is_label_studio and all(names[position][:8].isdecimal() for position in stems):
        return {}
    originals, uploads = defaultdict(list), defaultdict(set)
    for image in source.images:
        if image not in taken:
            originals[server_stem(image)].append(image)
    for position, stem in stems.items():
        uploads[server_stem(stem)].add(names[position])
    found = {}
    for position, stem in stems.items():
        images = originals.get(server_stem(stem), [])
        if images and len(uploads[server_stem(stem)]) > 1:
            kind = "annotations of several uploads with one name, left out"
            source.notes.repair(kind, lost[position].where)
            source.never_background.update(images)
        elif images:
            found[position] = images
    return found


def _name(record: Record) -> str:
    stated = "".join(record.image_names[:1]).replace("\\", "/").rpartition("/")[2]
    return record.own_name if record.sidecar and uploaded_stem(record.own_name) else stated
