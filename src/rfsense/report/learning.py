"""Figures of a classifier's scores."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from rfsense.learning.metrics import Confusion, Roc
from rfsense.report.page import GREY, literal

_MOST_COUNTED_CLASSES = 15
_MOST_NAMED_CLASSES = 40


def draw_confusion(axes: Axes, matrix: Confusion) -> None:
    """Draw true classes down and predicted ones across, shaded by the share of each true class."""
    shares = matrix.counts / np.maximum(matrix.counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="Predicted", ylabel="True")
    names = [literal(name) for name in matrix.classes]
    if len(names) <= _MOST_NAMED_CLASSES:
        slant = {"rotation": 45, "ha": "right"} if len(names) > 3 or max(map(len, names)) > 12 else {}
        axes.set_xticks(range(len(names)), names, minor=False, **slant)
        axes.set_yticks(range(len(names)), names)
    if len(names) <= _MOST_COUNTED_CLASSES:
        for (row, column), count in np.ndenumerate(matrix.counts):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)


def draw_roc(axes: Axes, curves: Mapping[str, Roc]) -> None:
    """Draw each named curve, with its area in the legend, and the diagonal of guessing."""
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    for name, curve in curves.items():
        label = f"{literal(name)} (area {curve.area:.3f})"
        axes.plot(curve.false_positive_rate, curve.true_positive_rate, label=label)
    axes.set(xlabel="False-positive rate", ylabel="True-positive rate", xlim=(-0.01, 1), ylim=(0, 1.01))
    axes.legend(loc="lower right")
