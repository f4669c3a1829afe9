"""What the Unbias SVM learns, for either task."""

from dataclasses import dataclass

import numpy as np

from dpmbias._errors import InputError

WORLD = "world"


@dataclass(frozen=True, eq=False)
class Weights:
    """The visual-world weights w_vw, and one bias Δ_i of the same shape per dataset.

    `weights["world"]` is w_vw and `weights[name]` is that dataset's w_i = w_vw + Δ_i.
    A pooled model's biases are zero.
    """

    world: np.ndarray
    biases: dict[str, np.ndarray]

    @property
    def names(self) -> tuple[str, ...]:
        """Every name that can be looked up: "world", then the datasets."""
        return (WORLD, *self.biases)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.names:
            raise InputError(f"the model has no weights {name!r}; it has {', '.join(self.names)}")
        return self.world if name == WORLD else self.world + self.biases[name]
