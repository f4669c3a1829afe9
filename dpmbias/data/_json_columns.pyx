# cython: boundscheck=False, wraparound=False
"""Parsed JSON as arrays. A COCO file has millions of numbers, too many to gather in Python."""

from cpython.float cimport PyFloat_AS_DOUBLE
from libc.math cimport fabs

import numpy as np

cdef Py_ssize_t FEWEST_NUMBERS = 6  # of a polygon with an area


cdef bint copy_numbers(object values, double* to, double limit) except -1:
    """False, unless `values` is a list of numbers whose sizes are all under `limit`."""
    if type(values) is not list:
        return False
    for value in <list>values:
        if type(value) is float:
            to[0] = PyFloat_AS_DOUBLE(value)
        elif type(value) is int and -limit < value < limit:
            to[0] = value
        else:
            return False
        if not fabs(to[0]) < limit:  # Nor is a NaN.
            return False
        to += 1
    return True


def rows_of_numbers(list rows, Py_ssize_t width, double limit):
    numbers, are_rows = np.zeros((len(rows), width)), np.zeros(len(rows), bool)
    cdef double[:, ::1] to = numbers
    cdef unsigned char[::1] is_row = are_rows.view(np.uint8)
    cdef Py_ssize_t at
    for at, row in enumerate(rows):
        if type(row) is list and len(<list>row) == width:
            is_row[at] = copy_numbers(row, &to[at, 0], limit)
    return numbers, are_rows


cdef Py_ssize_t number_count(object outline) noexcept:
    """How many numbers a list of polygons has; 0 for anything else."""
    cdef Py_ssize_t count = 0, length
    if type(outline) is list:
        for piece in <list>outline:
            length = len(<list>piece) if type(piece) is list else 0
            if length < FEWEST_NUMBERS or length % 2:
                return 0
            count += length
    return count


def polygon_numbers(list outlines, double limit):
    cdef Py_ssize_t position, end = 0
    for outline in outlines:
        end += number_count(outline)
    numbers = np.empty(end)
    cdef double[::1] to = numbers
    cdef list positions = [], piece_edges = [0], object_edges = [0]
    for position, outline in enumerate(outlines):
        if not number_count(outline):
            continue
        for piece in <list>outline:
            end = piece_edges[len(piece_edges) - 1]
            if not copy_numbers(piece, &to[2 * end], limit):
                del piece_edges[object_edges[len(positions)] + 1 :]
                break
            piece_edges.append(end + len(<list>piece) // 2)
        else:
            positions.append(position)
            object_edges.append(len(piece_edges) - 1)
    points = numbers.reshape(-1, 2)[: piece_edges[len(piece_edges) - 1]]
    return positions, points, np.array(piece_edges, np.int32), np.array(object_edges, np.int32)
