from datetime import datetime, timedelta

import numpy as np
import pytest

START = datetime(2024, 5, 1, 11, 59, 30)
LOW = 400_000_000


class Logs:
    """Logs laid out as the two tools write them. Bin `b` is `b` steps above `LOW`."""

    def __init__(self, folder):
        self.folder, self.count = folder, 0

    @staticmethod
    def noise(rng, sweeps, bins, averaged, hop=64, jitter_db=0.0, drift_db=0.0, peak_hold=False):
        """Powers over a floor that slopes, and droops at each hop's edges."""
        if peak_hold:
            power = -np.log1p(-(rng.random((sweeps, bins)) ** (1 / averaged))) / np.log(averaged)
        elif averaged == 1:  # one Hann-windowed transform, whose neighbouring bins are correlated
            samples = rng.normal(size=(sweeps, bins, 2)) @ [1, 1j]
            power = np.abs(np.fft.fft(samples * np.hanning(bins))) ** 2 / (0.75 * bins)
        else:
            power = rng.gamma(averaged, 1 / averaged, (sweeps, bins))
        place = np.arange(bins)
        floor_db = -2 * (2 * (place % hop) / hop - 1) ** 4 + 2 * np.sin(3 * place / bins)
        gain_db = np.repeat(rng.normal(0, jitter_db, (sweeps, -(-bins // hop))), hop, axis=1)[:, :bins]
        gain_db += drift_db * np.sin(np.arange(sweeps) / 40)[:, None]
        return power * 10 ** ((floor_db + gain_db) / 10)

    def rtl_power(self, power, hop=64, step=25_000, interval=1, seconds=None):
        lines = []
        for number, levels in enumerate(10 * np.log10(power) - 30):
            time = START + timedelta(seconds=number * interval if seconds is None else float(seconds[number]))
            for first in range(0, len(levels), hop):
                own = [*levels[first : first + hop], levels[first + hop - 1]]
                low = LOW + first * step
                head = f"{time:%Y-%m-%d, %H:%M:%S}, {low}, {low + hop * step}, {step:.2f}, 256, "
                lines.append(head + ", ".join(f"{level:.2f}" for level in own))
        return self.save(lines)

    def hackrf_sweep(self, power, hop=5, interval=0.01, sharing=1):
        """`sharing` sweeps have one stamp, as when they come in one USB transfer."""
        lines, rows = [], np.arange(power.shape[1] // hop).reshape(-1, 4)[:, [0, 2, 1, 3]].ravel()
        for number, levels in enumerate(10 * np.log10(power) - 70):
            time = START + timedelta(seconds=number // sharing * sharing * interval)
            for row in rows.tolist():
                low = LOW + row * 5_000_000
                head = f"{time:%Y-%m-%d, %H:%M:%S.%f}, {low}, {low + 5_000_000}, {5e6 / hop:.2f}, {4 * hop}, "
                lines.append(
                    head + ", ".join(f"{level:.2f}" for level in levels[row * hop : (row + 1) * hop])
                )
        return self.save(lines)

    def save(self, lines):
        self.count += 1
        path = self.folder / f"log{self.count}.csv"
        path.write_text("\n".join(lines) + "\n")
        return path


@pytest.fixture
def logs(tmp_path):
    return Logs(tmp_path)
