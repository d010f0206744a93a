"""The luma and chroma coordinates in which colour casts are measured and removed."""

import numpy as np

# To BT.601 luma, and to two orthonormal axes of chroma.
RGB_TO_LUMA_CHROMA = np.array(
    [[0.299, 0.587, 0.114], np.array([1, 0, -1]) / 2**0.5, np.array([-1, 2, -1]) / 6**0.5],
    np.float32,
)
# The inverse, but it ignores the luma of its input.
CHROMA_TO_RGB = np.linalg.inv(RGB_TO_LUMA_CHROMA) * np.array([0, 1, 1], np.float32)
