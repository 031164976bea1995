"""OpenCV's nearest-neighbor resize and warp: pip install opencv-python-headless"""

import cv2
import numpy as np

LIMITS = {
    "*": {
        "dtype": ["float32", "uint8"],
        "channels": {"max": 4},
        "empty_input": False,
        "empty_output": False,
        "validates": False,
    },
    "transform": {
        "interpolation": "nearest",
        "fill_mode": "constant",
        "crosses_horizon": False,
        "longest_axis": {"max": 4096},
        "conventions": ["ties_either_way"],
    },
}


def resize_nearest(x, *, size, half_pixel_centers=False):
    mode = cv2.INTER_NEAREST_EXACT if half_pixel_centers else cv2.INTER_NEAREST
    images = [cv2.resize(image, size[::-1], interpolation=mode) for image in x]
    return np.reshape(images, (len(x), *size, x.shape[3]))


def transform(x, transforms, *, output_shape=None):
    size = output_shape or x.shape[1:3]
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    images = [
        cv2.warpPerspective(image, np.append(row, 1).reshape(3, 3), size[::-1], flags=flags)
        for image, row in zip(x, np.broadcast_to(transforms, (len(x), 8)), strict=True)
    ]
    return np.reshape(images, (len(x), *size, x.shape[3]))
