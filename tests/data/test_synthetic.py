import numpy as np

from dpmbias import load_dataset
from dpmbias.data._synthetic import draw_scene, synthetic_datasets, write_synthetic


def test_folders_hold_what_memory_holds(tmp_path):
    folders = write_synthetic(tmp_path, train=4, test=2, seed=3)
    for folder, drawn in zip(folders, synthetic_datasets(train=4, test=2, seed=3), strict=True):
        read = load_dataset(folder)
        assert (read.name, read.classes, read.warnings) == (drawn.name, {"car": 5}, [])
        for split in ("train", "test"):
            for first, second in zip(read.select(split), drawn.select(split), strict=True):
                assert np.abs(first.read().astype(int) - second.read()).mean() < 3
                np.testing.assert_array_equal(first.boxes, second.boxes)


def test_every_split_dataset_and_seed_has_its_own_scenes():
    datasets = [d for seed in (0, 1) for d in synthetic_datasets(train=1, test=1, seed=seed)]
    assert len({sample.read().tobytes() for dataset in datasets for sample in dataset}) == 12


def test_the_mark_is_white_and_in_the_middle_of_the_box():
    (plain, box), (marked, same_box) = (draw_scene(bias, [5]) for bias in (None, "mark"))
    np.testing.assert_array_equal(box, same_box)
    x0, y0, x1, y1 = box[0].astype(int)
    rows, columns = np.nonzero(np.abs(marked.astype(int) - plain)[y0:y1, x0:x1].max(axis=2) > 60)
    assert 0.3 < columns.min() / (x1 - x0) < columns.max() / (x1 - x0) < 0.7
    assert marked[y0 + rows, x0 + columns].mean() > 190
