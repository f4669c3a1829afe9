"""What the numbers of a YOLO row are: a box, a polygon, or a box and then keypoints."""

from collections import defaultdict

from dpmbias.data._formats.coordinates import Corners, around, from_centre
from dpmbias.data._formats.record import Box, Record
from dpmbias.data._repairs import Notes

_LARGEST_FRACTION = 1.5
_SLACK = 0.05
_MOSTLY = 0.9


class Shapes:
    """Reads one dataset's rows. With no `kpt_shape`, only all rows together tell poses apart."""

    def __init__(self) -> None:
        self._pose_lengths: set[int] = set()
        self._undecided: dict[int, list[tuple[Record, int, Corners]]] = defaultdict(list)
        self._polygons: dict[int, list[bool]] = defaultdict(list)  # whether each could be a pose
        self._first_polygon = ""

    def add(self, record: Record, values: list[float], label: str, has_keypoints: bool) -> None:
        """Append a row's box to its record."""
        count, flags = len(values), set(values[6::3])
        has_flags = count > 5 and count % 3 == 1 and flags <= {0, 1, 2}
        is_pose = (has_keypoints and count > 5) or (has_flags and (count % 2 == 1 or 2 in flags))
        is_box = is_pose or count in (4, 5)  # A fifth is a score.
        if not is_box and (count < 6 or count % 2):
            raise ValueError("a row is a class and then four numbers, or a polygon's pairs")
        if max(values[:4] if is_box else values) > _LARGEST_FRACTION:
            raise ValueError("the values are not fractions of the image's size")
        box = from_centre(values[:4])
        if is_pose:
            self._pose_lengths.add(count)
        elif not is_box:
            if has_flags:
                self._undecided[count].append((record, len(record.boxes), box))
            self._polygons[count].append(_holds(box, values[4:], 3 if has_flags else 2))
            self._first_polygon = self._first_polygon or record.source
        record.boxes.append(Box(box if is_box else around(values[::2], values[1::2]), label))

    def settle(self, notes: Notes) -> None:
        """Rows that could be either are poses if others of their length are."""
        for count in self._pose_lengths & self._undecided.keys():
            for record, index, box in self._undecided[count]:
                record.boxes[index] = record.boxes[index]._replace(corners=box)
            del self._polygons[count]
        fits, *other_lengths = self._polygons.values() or [[]]
        if fits and not other_lengths and sum(fits) >= _MOSTLY * len(fits):
            notes.notice(
                "rows read as polygons, though they would also do as boxes with keypoints (if so, "
                "give names and kpt_shape in a data.yaml)",
                self._first_polygon,
            )


def _holds(box: Corners, keypoints: list[float], step: int) -> bool:
    """Whether the box is in the image, and holds the keypoints. Missing ones are at 0, 0."""
    x0, y0, x1, y1 = box
    points = zip(keypoints[::step], keypoints[1::step], strict=True)
    return (
        min(x0, y0) >= -_SLACK
        and max(x1, y1) <= 1 + _SLACK
        and all(
            x == y == 0 or (x0 - _SLACK <= x <= x1 + _SLACK and y0 - _SLACK <= y <= y1 + _SLACK)
            for x, y in points
        )
    )
