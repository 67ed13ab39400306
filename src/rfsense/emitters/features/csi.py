"""Features of Wi-Fi channel state information (CSI): the shape that the transmitter's filters give it."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.emitters.features.base import Records
from rfsense.emitters.features.estimators import RecordTransformer

#: The channel's smoothness; at 312.5 kHz apart, it stands for a delay spread of 75 ns.
_SMOOTH_SUBCARRIERS = 6.8
_BROAD_POINTS = 8


class CsiFeatures(RecordTransformer):
    """The fine ripple of each packet of ``(packets, subcarriers)``, and a few numbers for its broad shape.

    A room's echoes are short, so its channel is smooth across subcarriers. What a smooth fit leaves over
    comes from the hardware. Each packet's gain, phase and timing are removed, as is the shape that all
    packets share (the receiver's), which `fit` learns without labels. Empty subcarriers are left out.

    >>> packets = np.exp(1j * np.outer([0.1, -0.3], np.arange(53))) * [[1], [5]]
    >>> first, second = CsiFeatures().fit_transform(packets)
    >>> bool(np.allclose(first, second))
    True
    """

    def fit(self, X: Records, y: ArrayLike | None = None) -> Self:
        """Find the subcarriers in use, and the shape that the packets share."""
        packets = self._packets(X, reset=True)
        gains = np.median(abs(packets), axis=0)
        self.used_ = gains >= 0.05 * np.median(gains)
        gain, phase = self._shape(packets[:, self.used_])
        self.common_ = (np.median(gain, axis=0) + 1e-6) * np.exp(1j * np.median(phase, axis=0))
        return self

    def transform(self, X: Records) -> Array:
        """A row per packet: the ripple's real and imaginary parts, then the broad gain and phase."""
        check_is_fitted(self)
        packets = self._packets(X, reset=False)
        if packets.shape[1] != len(self.used_):
            raise InputError(
                f"it has {packets.shape[1]} subcarriers, but the model or the other recordings have "
                f"{len(self.used_)}; use one bandwidth throughout"
            )
        gain, phase = self._shape(packets[:, self.used_] / self.common_)
        response, place = gain * np.exp(1j * phase), self._places()
        kernel = np.exp(-0.5 * (np.subtract.outer(place, place) / _SMOOTH_SUBCARRIERS) ** 2)
        smooth = response @ np.linalg.solve(kernel + 0.01 * np.eye(len(place)), kernel)
        ripple = (response - smooth) * smooth.conj() / (abs(smooth) ** 2 + 0.5)  # fades count for less
        broad = np.linspace(0, len(place) - 1, _BROAD_POINTS).round().astype(int)
        return np.hstack(
            [ripple.real, ripple.imag, abs(smooth[:, broad]), np.sin(np.angle(smooth[:, broad]))]
        )

    def _places(self) -> Array:
        place = np.arange(len(self.used_), dtype=float)
        if self.used_.all() and len(place) % 2 == 0:  # the empty centre subcarrier has been dropped
            place[len(place) // 2 :] += 1
        return place[self.used_]  # type: ignore[no-any-return]

    def _shape(self, packets: Array) -> tuple[Array, Array]:
        """Amplitude over its mean, and unwrapped phase less its straight line."""
        place = self._places()
        packets = packets.astype(complex) / (abs(packets).mean(axis=1, keepdims=True, dtype=float) + 1e-300)
        slope = np.angle(np.sum(packets[:, 1:] * packets[:, :-1].conj(), axis=1))
        phase = np.unwrap(np.angle(packets * np.exp(-1j * np.outer(slope, place))))
        line = np.linalg.qr(np.column_stack([np.ones_like(place), place]))[0]
        return abs(packets), phase - phase @ line @ line.T

    def _packets(self, X: Records, reset: bool) -> Array:
        packets = self._records(X, reset)
        if len(widths := {len(packet) for packet in packets}) > 1:
            raise InputError(f"packets have {sorted(widths)} subcarriers; use one bandwidth throughout")
        return np.asarray(packets)
