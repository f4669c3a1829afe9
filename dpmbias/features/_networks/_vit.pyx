# cython: boundscheck=False, wraparound=False, cdivision=True
"""A vision transformer in integer arithmetic. Wrapped by dinov2.py."""

import numpy as np

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t

cdef extern from "vit.h" nogil:
    """
    #define vit_quantize(path, ...) ON_PATH(path, quantize_matrix)(__VA_ARGS__)
    #define vit_scratch_bytes(path, ...) ON_PATH(path, scratch_bytes)(__VA_ARGS__)
    #define vit_forward(path, ...) ON_PATH(path, forward)(__VA_ARGS__)
    """
    enum:
        GROUP
        BLOCK_ROWS

    bint CPU_RUNS_VIT

    ctypedef struct Block:
        pass

    ctypedef struct Transformer:
        int width, layers, matrices, patch
        float epsilon
        const float *embedding
        const Block *blocks
        const float *scales
        const float *biases
        const float *norms

    void vit_quantize(int path, const float *matrix, ptrdiff_t stride, int width, Block *blocks,
                      float *scales, void *scratch)
    size_t vit_scratch_bytes(int path, const Transformer *network, int tokens)
    void vit_forward(int path, const Transformer *network, const uint8_t *pixels, int rows,
                     int columns, const float *positions, float *out, void *scratch)

HEAD_WIDTH = GROUP
CPU_IS_SUPPORTED = CPU_RUNS_VIT


def matrix_bytes(Py_ssize_t width):
    """The size of a quantized square matrix."""
    return width // BLOCK_ROWS * (width // GROUP) * sizeof(Block)


cdef uint8_t[::1] aligned_bytes(size_t count):
    cdef uint8_t[::1] spare = np.empty(count + 64, np.uint8)
    return spare[-<size_t>&spare[0] % 64 :]


def quantize(int path, const float[:, :] matrix, uint8_t[::1] blocks, float[::1] scales):
    """Fill `blocks` and each row's scale from a square matrix, whose rows must be contiguous."""
    cdef int width = matrix.shape[0]
    cdef uint8_t[::1] scratch = aligned_bytes(64 * width)
    with nogil:
        vit_quantize(path, &matrix[0, 0], matrix.strides[0] // sizeof(float), width,
                     <Block *>&blocks[0], &scales[0], &scratch[0])


def forward(int path, const uint8_t[:, :, ::1] pixels, const float[:, ::1] positions,
            const float[:, :, :, ::1] embedding, const uint8_t[:, :, ::1] blocks,
            const float[:, :, ::1] scales, const float[:, :, ::1] biases,
            const float[:, :, ::1] norms, float epsilon):
    """The last tokens: each patch's, then the class token. vit.h describes the weights."""
    cdef Transformer network = Transformer(
        width=embedding.shape[0], layers=blocks.shape[0], matrices=blocks.shape[1],
        patch=embedding.shape[1], epsilon=epsilon, embedding=&embedding[0, 0, 0, 0],
        blocks=<const Block *>&blocks[0, 0, 0], scales=&scales[0, 0, 0], biases=&biases[0, 0, 0],
        norms=&norms[0, 0, 0],
    )
    cdef int rows = pixels.shape[0] // network.patch, columns = pixels.shape[1] // network.patch
    result = np.empty((rows * columns + 1, network.width), np.float32)
    cdef float[:, ::1] out = result
    cdef uint8_t[::1] scratch = aligned_bytes(vit_scratch_bytes(path, &network, out.shape[0]))
    with nogil:
        vit_forward(path, &network, &pixels[0, 0, 0], rows, columns, &positions[0, 0], &out[0, 0],
                    &scratch[0])
    return result
