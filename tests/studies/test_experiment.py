import numpy as np
import pytest

import dpmbias as db
from dpmbias.data._classes import ClassSpec
from dpmbias.studies._engine.experiment import Experiment
from dpmbias.studies._engine.splits import Split


@pytest.mark.parametrize("unboxed", [1, 2])
def test_an_image_with_an_unboxed_object_does_not_hide_a_negative(unboxed):
    image, box = np.zeros((9, 9), np.uint8), [[0, 0, 5, 5]]
    dataset = db.Dataset.from_arrays([image] * 3, [box] * 3, [["car"], ["dog"], ["dog"]], name="a")
    dataset[unboxed]._info.unboxed = frozenset({"car"})
    experiment = Experiment(
        {"a": Split(dataset, dataset, "whole")}, [ClassSpec.parse("car")], "classify"
    )
    assert experiment.can_train("car", ["a"])
