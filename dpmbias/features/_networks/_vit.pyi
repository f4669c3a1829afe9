import numpy as np

HEAD_WIDTH: int
CPU_IS_SUPPORTED: bool

def matrix_bytes(width: int) -> int: ...
def quantize(path: int, matrix: np.ndarray, blocks: np.ndarray, scales: np.ndarray) -> None: ...
def forward(
    path: int,
    pixels: np.ndarray,
    positions: np.ndarray,
    embedding: np.ndarray,
    blocks: np.ndarray,
    scales: np.ndarray,
    biases: np.ndarray,
    norms: np.ndarray,
    epsilon: float,
) -> np.ndarray: ...
