"""How detections and targets are stored: as rows of an array, so that millions of them stay small."""

import numpy as np

#: `steering` is a flat index into the grid of Dopplers and spatial frequencies, `evidence` is −ln p, and `up` is
#: the spatial frequency in elevation, or NaN.
HIT = np.dtype(
    [
        ("block", "i8"),
        ("range", "i8"),
        ("steering", "i4"),
        ("statistic", "f4"),
        ("evidence", "f4"),
        ("snr", "f4"),
        ("up", "f4"),
    ]
)
#: A target also has a place between the grid's points: in cells from its own, and in cycles per pulse and element.
TARGET = np.dtype([*HIT.descr, ("range_offset", "f4"), ("doppler", "f4"), ("across", "f4")])
