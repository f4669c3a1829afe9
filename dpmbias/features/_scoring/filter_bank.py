"""Scoring templates, and their mirror images, at every position of a pyramid.

scan_correlate.c explains the method.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from dpmbias.features._hog._hog import aligned_floats
from dpmbias.features._hog.hog import FEATURES, mirror_hog
from dpmbias.features._hog.pyramid import Pyramid
from dpmbias.features._scoring import _scan
from dpmbias.features._simd import path_index


@dataclass(frozen=True, eq=False)
class Hits:
    """Positions in a pyramid. Rows and columns count from the corner of the padding."""

    places: np.ndarray  # int32, n × 5: level, row, column, component, mirrored
    scores: np.ndarray
    moves: np.ndarray | None = None  # int8, n × parts × (down, across), from each part's anchor

    def take(self, which: np.ndarray) -> "Hits":
        moves = None if self.moves is None else self.moves[which]
        return Hits(self.places[which], self.scores[which], moves)

    def best(self, count: int) -> "Hits":
        """The `count` highest scores, best first; equal ones stay in their order."""
        candidates = np.arange(len(self.scores))
        if count < len(candidates):
            candidates = np.flatnonzero(self.scores >= np.partition(self.scores, -count)[-count])
        return self.take(candidates[np.argsort(-self.scores[candidates], kind="stable")[:count]])


class FilterBank:
    """Templates, prepared once for any number of pyramids.

    `templates[c]` holds component c's alternatives (k × rows × columns × 32) and `intercepts[c]`
    their k intercepts. A position scores the best of them and of their mirror images.
    A window may reach `overhangs[c]` (rows, columns) cells into the padding. With `signed`, the
    templates are for a network's pyramid: they have its channels, and no mirror images.
    """

    def __init__(
        self,
        templates: Sequence[np.ndarray],
        intercepts: Sequence[Sequence[float]] | np.ndarray,
        overhangs: np.ndarray,
        *,
        fourier: bool = True,
        signed: bool = False,
    ) -> None:
        shapes = np.array([stack.shape[1:3] for stack in templates])
        self.padding: tuple[int, int] = tuple(overhangs.max(axis=0).tolist())
        self._features = templates[0].shape[3], signed
        self._transposed = not signed and _cost(shapes[:, ::-1]) < _cost(shapes)
        self._waves = _waves() if fourier else np.empty(0, np.float32)
        self._intercepts = np.concatenate(intercepts).astype(np.float32)
        order = slice(None) if self._transposed else slice(None, None, -1)
        parts, table, start = [], [], 0
        for component, stack in enumerate(templates):
            for template in stack:
                taps = template if signed else with_mirror(template)
                taps = taps.swapaxes(0, 1) if self._transposed else taps
                parts += [taps.ravel(), np.zeros(FEATURES) if signed else _spectra(taps).ravel()]
                sizes = (*shapes[component][order], *overhangs[component][order])
                table.append([start, start + taps.size, component, *sizes])
                start += taps.size + parts[-1].size
        self._weights = np.concatenate(parts, out=aligned_floats(start))
        self._table = np.array(table, np.int64)

    def scan(self, pyramid: Pyramid, threshold: float, *, peaks: bool = False) -> Hits:
        """Every position and component that scores at least `threshold`.

        With `peaks`, only those that score no less than their eight neighbours.
        """
        skip_y, skip_x = pyramid.padding[0] - self.padding[0], pyramid.padding[1] - self.padding[1]
        if min(skip_y, skip_x) < 0:
            raise ValueError(f"the pyramid needs a padding of {self.padding}")
        if self._features != (pyramid._channels, pyramid._signed):
            raise ValueError("the pyramid holds other features than the templates")
        found = _scan.scan(
            path_index(),
            pyramid._block,
            pyramid._table,
            skip_y,
            skip_x,
            self._weights,
            self._table,
            self._intercepts,
            self._transposed,
            self._waves,
            threshold,
            peaks,
            *self._features,
        )
        return Hits(found[:, :5], found[:, 5].view(np.float32))


def with_mirror(template: np.ndarray) -> np.ndarray:
    """A template and its mirror image as kernels read them: rows × columns × 2 × 32."""
    return np.stack([template, mirror_hog(template)], axis=2).astype(np.float32)


def _cost(shapes: np.ndarray) -> float:
    """The work per position, were templates of these (across, along) sizes transformed."""
    step = min(_scan.TILE_CELLS - shapes[:, 1].max() + 1, _scan.TILE_POSITIONS)
    return float(shapes[:, 0].sum() / max(step, 1))


def _spectra(taps: np.ndarray) -> np.ndarray:
    half = FEATURES // 2
    spectra = np.fft.fft(taps[..., :half] + 1j * taps[..., half:], _scan.TILE_CELLS, axis=1)
    above = slice(_scan.TILE_CELLS // 2 + 1, None)
    spectra[:, above] = spectra[:, above].conj()
    return np.concatenate([spectra.real, spectra.imag], axis=-1).swapaxes(0, 1)


@cache
def _waves() -> np.ndarray:
    """The real part of the inverse transform: frequency × (real, imaginary) × position."""
    tile = _scan.TILE_CELLS
    angles = 2 * np.pi / tile * np.outer(np.arange(tile // 2 + 1), np.arange(_scan.TILE_POSITIONS))
    waves = np.stack([np.cos(angles), -np.sin(angles)], axis=1).ravel() / tile
    aligned = aligned_floats(len(waves))
    aligned[:] = waves
    return aligned
