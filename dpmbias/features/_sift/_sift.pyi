import numpy as np

LENGTH: int
MAX_PATCH: int
MAX_WIDTH: int
MAX_NEIGHBOURS: int
MAX_WORDS: int
MAX_LENGTH: int
WORD_BLOCK: int
LENGTH_BLOCK: int
LEVELS: int
RANK: int

def to_grey(rgb: np.ndarray) -> np.ndarray: ...

class Strips:
    def __init__(self, grey: np.ndarray, strips: np.ndarray, step: int, path: int) -> None: ...
    def describe(self) -> np.ndarray: ...
    def encode(self, search: Search, k: int, beta: float) -> tuple[np.ndarray, np.ndarray]: ...

class Search:
    def __init__(
        self,
        words: np.ndarray,
        distances: np.ndarray,
        scoring: tuple[np.ndarray, np.ndarray],
        *,
        word_error: float = ...,
        diameter: float = ...,
        basis: tuple[np.ndarray, np.ndarray] | None = None,
        margin: int = 1,
    ) -> None: ...
    def nearest(self, vectors: np.ndarray, k: int, path: int) -> tuple[np.ndarray, np.ndarray]: ...
    def encode(
        self, vectors: np.ndarray, k: int, beta: float, path: int
    ) -> tuple[np.ndarray, np.ndarray]: ...

def sum_by_word(vectors: np.ndarray, words: np.ndarray, n_words: int) -> np.ndarray: ...
def max_by_cell(
    words: np.ndarray, weights: np.ndarray, cells: np.ndarray, n_cells: int, n_words: int
) -> tuple[np.ndarray, np.ndarray]: ...
