import json

import pytest

import rfsense


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["rtl433", "urh", "nbiot"])
def test_every_transmission_is_found_and_nothing_else(data, folder):
    for name, truth in json.loads((data / folder / "truth.json").read_text()).items():
        recording = rfsense.open(data / folder / name, sample_rate=truth.get("assumed_sample_rate"))
        events = rfsense.spectrum.scan(recording).detections
        for start, end in truth["transmissions"]:
            assert any(abs(e.start_s - start) < 2e-4 and abs(e.end_s - end) < 2e-4 for e in events), (
                name,
                start,
            )
        assert len(events) == len(truth["transmissions"]), name


def test_a_time_signal_is_one_carrier(data):
    result = rfsense.spectrum.scan(next((data / "kiwisdr").glob("*.wav")))
    assert any(carrier.absolute_low_hz < 77_500 < carrier.absolute_high_hz for carrier in result.carriers)
