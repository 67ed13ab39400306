from types import SimpleNamespace

import numpy as np
import pytest

import rfsense
from rfsense.cli.flags import use_options, with_flags


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("give `sample_rate` or `bridge_s`", "give --rate or --bridge"),
        ("`within`, `interferers`", "--range, --interferer"),
        ("`method='energy'`, `calibrate=True`", "--method energy, --calibrate"),
        ("`ofdm=(64, 16)`", "--ofdm 64:16"),
        ("`window`, `rfsense study`", "`window`, `rfsense study`"),
    ],
)
def test_a_parameter_becomes_the_commands_option(written, shown):
    names = {name: name for name in ("rate", "bridge", "interferer", "method", "calibrate", "ofdm")}
    use_options(
        SimpleNamespace(name=name, opts=[f"--{flag}"]) for name, flag in (names | {"within": "range"}).items()
    )
    assert with_flags(written) == shown


def test_one_fault_is_worded_for_each_caller(cli, tmp_path):
    np.save(path := tmp_path / "x.npy", np.ones(9999, "c8"))
    with pytest.raises(rfsense.InputError, match="give `sample_rate`"):
        rfsense.spectrum.scan(path)
    assert "give --rate" in cli("spectrum", "scan", path).err


def test_a_warning_names_the_option_in_json_too(cli, tmp_path):
    rfsense.recordings.write_recording(path := tmp_path / "x.sigmf-meta", np.ones(8, "c8"))
    assert "as `format` says" in rfsense.info(rfsense.open(path, format="cs16")).warnings[0]
    done = cli("info", path, "--format", "cs16", "--json")
    assert "as --format says" in done.json["warnings"][0] and "as --format says" in done.err
