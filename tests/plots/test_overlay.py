from types import SimpleNamespace

import numpy as np

from dpmbias.plots import draw_detections, draw_heatmaps
from dpmbias.plots._overlay import draw_boxes

GREY = np.full((40, 60, 3), 128, np.uint8)


def test_a_box_covers_its_own_pixels_and_the_photo_is_left_alone():
    rows, columns = np.nonzero((draw_boxes(GREY, np.array([[10, 5, 30, 25]])) != GREY).any(axis=2))
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (10, 5, 29, 24)
    assert (GREY == 128).all()


def test_a_caption_stays_inside_the_image():
    found = SimpleNamespace(boxes=np.array([[55.0, 0, 60, 0.2]]), scores=np.array([0.5]))
    drawn = draw_detections(GREY, found, "a\nb")
    assert (drawn[:14, :55] < 60).all(axis=2).sum() > 10


def test_a_heatmap_tints_each_cell_where_it_lies():
    cells = np.array([[9.0, 1, 0], [9, 0, -1]])
    drawn = draw_heatmaps(GREY, [SimpleNamespace(window=(-10, 10, 20, 30), cells=cells)])
    warmth = drawn[..., 0].astype(int) - drawn[..., 2]
    expected = np.zeros((40, 60))
    expected[10:20, :10], expected[20:30, 10:20] = 1, -1
    np.testing.assert_array_equal(np.sign(warmth), expected)


def test_heatmaps_with_one_limit_tint_equal_cells_alike():
    weak, strong = (
        SimpleNamespace(window=(0, 0, 60, 40), cells=np.array([[1.0, n]])) for n in (1, 4)
    )
    assert (draw_heatmaps(GREY, [weak]) != draw_heatmaps(GREY, [strong]))[:, :30].all()
    assert (draw_heatmaps(GREY, [weak], limit=2) == draw_heatmaps(GREY, [strong], limit=2))[
        :, :30
    ].all()
