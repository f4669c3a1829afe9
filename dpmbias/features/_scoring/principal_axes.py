"""The mean HOG cell of a photo, and seven directions in which cells vary most around it.

They are from a PCA of every cell, and its mirror image, at each octave of 800 photos from VOC2007's
trainval split. They only decide which windows get an exact score.

A mirror negates the first two, and leaves the rest as they are. The kernel takes axes in pairs that
are alike in this, so they are the components 3, 6, 1, 2, 5, 4 and 9.
"""

import numpy as np

# In hundredths. A row is a feature: its mean, and then its share in each axis.
_TABLE = np.array(
    [
        [12, 0, 1, 12, -24, 31, 0, -29],
        [9, -12, -10, 16, -9, 4, 7, 20],
        [10, -21, -11, 15, 1, -14, 15, 4],
        [10, -20, 1, 12, 12, -12, 23, -20],
        [15, -12, 34, 0, 26, 22, 41, 7],
        [15, 12, -34, 0, 26, 22, 41, 7],
        [10, 20, -1, 12, 12, -12, 23, -20],
        [10, 21, 11, 15, 1, -14, 15, 4],
        [9, 12, 10, 16, -9, 4, 7, 20],
        [12, 0, -1, 12, -24, 31, 0, -29],
        [10, -12, -11, 16, -9, 4, -7, 20],
        [10, -22, -12, 15, 0, -15, -14, 5],
        [11, -21, 1, 13, 11, -12, -23, -20],
        [15, -13, 33, 0, 26, 22, -41, 7],
        [15, 13, -33, 0, 26, 22, -41, 7],
        [11, 21, -1, 13, 11, -12, -23, -20],
        [10, 22, 12, 15, 0, -15, -14, 5],
        [10, 12, 11, 16, -9, 4, -7, 20],
        [20, 0, 0, 24, -31, 40, 0, -33],
        [18, -19, -16, 29, -14, 7, 0, 31],
        [18, -32, -17, 27, 2, -20, 0, 7],
        [20, -31, 1, 23, 20, -17, 0, -29],
        [25, -17, 41, 5, 38, 26, 0, 7],
        [25, 17, -41, 5, 38, 26, 0, 7],
        [20, 31, -1, 23, 20, -17, 0, -29],
        [18, 32, 17, 27, 2, -20, 0, 7],
        [18, 19, 16, 29, -14, 7, 0, 31],
        [24, -1, 0, 24, 8, 7, -1, -1],
        [24, 1, 0, 24, 8, 7, 1, -1],
        [24, 1, 0, 24, 8, 7, -1, -1],
        [24, -1, 0, 24, 8, 7, 1, -1],
    ]
)

MEAN_CELL = _TABLE[:, 0] / 100
AXES = np.linalg.qr(_TABLE[:, 1:])[0]  # 31 × 7, orthonormal again after rounding
