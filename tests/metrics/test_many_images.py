"""The pairs of many images at once, against each image's own table of overlaps."""

import numpy as np

from dpmbias.metrics import Objects, Pairs, iou, share_inside


def objects(random, counts):
    corners = [random.integers(0, 30, (count, 2)) for count in counts]
    boxes = [np.hstack([its, its + random.integers(0, 15, its.shape)]) for its in corners]
    return Objects.of_images(boxes, [random.integers(0, 3, count) for count in counts])


def test_exactly_the_boxes_of_one_image_that_overlap_are_paired():
    random = np.random.default_rng(0)
    first, second = objects(random, [40, 0, 25, 9]), objects(random, [12, 5, 30, 0])
    pairs = Pairs.of(first, second)
    overlaps = iou(first.boxes, second.boxes) * (first.images[:, None] == second.images)
    where = np.nonzero(overlaps)
    assert len(where[0]) > 50
    np.testing.assert_array_equal([pairs.rows, pairs.columns], where)
    np.testing.assert_allclose(pairs.iou, overlaps[where])
    np.testing.assert_allclose(pairs.inside, share_inside(first.boxes, second.boxes)[where])
    np.testing.assert_allclose(pairs.covered, share_inside(second.boxes, first.boxes).T[where])

    overlaps *= first.classes[:, None] == second.classes
    columns, best = pairs.closest(pairs.is_same_class, len(overlaps))
    np.testing.assert_allclose(best, overlaps.max(axis=1))
    np.testing.assert_array_equal(columns, np.where(best > 0, overlaps.argmax(axis=1), -1))
