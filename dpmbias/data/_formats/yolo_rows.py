"""What the numbers of a YOLO row are: a box, a polygon, or a box and then keypoints.

Ultralytics' own outputs add a score, a track id, or both.
"""

from collections import Counter, defaultdict

from dpmbias.data._formats.coordinates import Corners, from_centre, points
from dpmbias.data._formats.record import BAD_SHAPE, Box, Record, outlined_box
from dpmbias.data._geometry import KEYPOINTS
from dpmbias.data._repairs import Notes

_LARGEST_FRACTION = 1.5
_SLACK = 0.05
_MOSTLY = 0.9
_SHORTEST_SCORED_POSE = 13
_NO_SHAPE = "a row is a class and then four numbers, or a polygon's pairs"


class Shapes:
    """Reads one dataset's rows. Where a row has two readings, all rows together decide."""

    def __init__(self) -> None:
        self._pose_lengths: set[int] = set()
        self._undecided: dict[int, list[tuple[Record, int, Box]]] = defaultdict(list)
        self._polygons: dict[int, list[bool]] = defaultdict(list)  # whether each could be a pose
        self._first_polygon = ""
        self._ending_in_one: list[tuple[Record, int, Box, int]] = []
        self._odd_polygons: list[tuple[Record, int, str]] = []
        self._unfit_poses: list[str] = []
        self._rows: Counter[str] = Counter()
        self._scored: dict[str, None] = {}

    def add(
        self,
        record: Record,
        where: str,
        values: list[float],
        label: str,
        kpt_shape: tuple[int, int] | None,
    ) -> None:
        """Append a row's box to its record. `kpt_shape` is that of the dataset's YAML file."""
        has_keypoints = kpt_shape is not None
        count, flags = len(values), set(values[6::3])
        has_flags = count > 5 and count % 3 == 1 and flags <= {0, 1, 2}
        is_pose = (has_keypoints and count > 5) or (has_flags and (count % 2 == 1 or 2 in flags))
        has_id = not is_pose and count > 5 and values[-1] > 1 and values[-1].is_integer()
        numbers = values[:-1] if has_id else values
        is_box = is_pose or len(numbers) in (4, 5)
        if count < 4:
            raise ValueError(_NO_SHAPE)
        if max(numbers[:4] if is_box else numbers) > _LARGEST_FRACTION:
            raise ValueError("the values are not fractions of the image's size")
        box, index = from_centre(values[:4]), len(record.boxes)
        if is_pose:
            self._pose_lengths.add(count)
        elif not is_box:
            if has_flags:
                self._undecided[count].append((record, index, _pose(values, label, None)))
            steps = (3,) if has_flags else (2, 3) if count >= _SHORTEST_SCORED_POSE else (2,)
            self._polygons[count].append(any(_holds(box, numbers[4:], step) for step in steps))
            self._first_polygon = self._first_polygon or record.source
        if is_pose or count == 4:
            self._rows["box"] += 1
        elif has_id or is_box:
            self._rows["tracked" if has_id else "scored"] += 1
            self._scored[record.source] = None
        elif count % 2:
            self._odd_polygons.append((record, index, where))
        elif values[-1] == 1:  # The image's lower edge, or the first track.
            self._ending_in_one.append((record, index, _shape(values[:-2], label), count))
        else:
            self._rows["polygon"] += 1
        if is_pose:
            record.boxes.append(pose := _pose(values, label, kpt_shape))
            if pose.data is None:
                self._unfit_poses.append(f"{record.source}{where}: not as many as kpt_shape says")
        else:
            record.boxes.append(Box(box, label) if is_box else _shape(numbers, label))

    def settle(self, notes: Notes) -> None:
        """Rows that could be either are poses if others of their length are."""
        self._settle_track_ids()
        for count in self._pose_lengths & self._undecided.keys():
            for record, index, box in self._undecided[count]:
                record.boxes[index] = box
            del self._polygons[count]
        fits, *other_lengths = self._polygons.values() or [[]]
        if fits and not other_lengths and sum(fits) >= _MOSTLY * len(fits):
            notes.notice(
                "rows read as polygons, though they would also do as boxes with keypoints (if so, "
                "give names and kpt_shape in a data.yaml)",
                self._first_polygon,
            )
        self._settle_scores(notes)
        for where in self._unfit_poses:
            notes.notice(BAD_SHAPE, where)

    def _settle_track_ids(self) -> None:
        for record, index, box, count in self._ending_in_one:
            if not self._rows["polygon"] and (self._rows["tracked"] or count == 6):
                record.boxes[index] = box
                self._scored[record.source] = None
                self._polygons[count].pop()

    def _settle_scores(self, notes: Notes) -> None:
        """Among rows with no score, a polygon's odd number is no score, but damage."""
        damaged = self._rows["box"] + self._rows["polygon"] >= len(self._odd_polygons)
        for record, index, where in reversed(self._odd_polygons):
            if damaged:
                record.lose_box(notes, where, _NO_SHAPE, record.boxes.pop(index).label)
            else:
                self._scored[record.source] = None
        for path in sorted(self._scored):
            notes.notice(
                "label files with a detector's scores or track ids, which are dropped", path
            )


def _shape(values: list[float], label: str) -> Box:
    """A box or a polygon, with or without a score after it."""
    end = len(values) // 2 * 2
    if end == 4:
        return Box(from_centre(values[:4]), label)
    return outlined_box([points(values[:end])], label)


def _pose(values: list[float], label: str, kpt_shape: tuple[int, int] | None) -> Box:
    """A box and its keypoints, which a score and a track id may follow."""
    count, width = kpt_shape or ((len(values) - 4) // 3, 3)
    box, numbers = from_centre(values[:4]), values[4:]
    if not (count > 0 and width in (2, 3) and 0 <= len(numbers) - count * width <= 2):
        return Box(box, label)
    return Box(box, label, data={KEYPOINTS: points(numbers[: count * width], width=width)})


def _holds(box: Corners, keypoints: list[float], step: int) -> bool:
    """Whether the box is in the image, and holds the keypoints. Missing ones are at 0, 0."""
    x0, y0, x1, y1 = box
    points = zip(keypoints[::step], keypoints[1::step], strict=False)
    return (
        min(x0, y0) >= -_SLACK
        and max(x1, y1) <= 1 + _SLACK
        and all(
            x == y == 0 or (x0 - _SLACK <= x <= x1 + _SLACK and y0 - _SLACK <= y <= y1 + _SLACK)
            for x, y in points
        )
    )
