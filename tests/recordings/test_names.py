from datetime import UTC, datetime
from pathlib import Path

import pytest

import rfsense
from rfsense.recordings import write_recording
from rfsense.recordings.names import hints_in_name


def told(name):
    hints = hints_in_name(Path(name))
    return hints.sample_rate, hints.center_frequency


@pytest.mark.parametrize(
    ("name", "rate", "frequency"),
    [
        ("g001_433.92M_250k.cu8", 250e3, 433.92e6),
        ("G001_868.3M_1024K.CU8.GZ", 1024e3, 868.3e6),
        ("g001_433.92m_250k copy.cu8", 250e3, 433.92e6),
        ("adsb_1090M_2.4M.cu8", 2.4e6, 1090e6),
        ("x_2.4Msps_1.09GHz.cs16", 2.4e6, 1.09e9),
        ("x_433.92M.cu8", None, 433.92e6),
        ("x_250k.cu8", 250e3, None),
        ("gqrx_20210304_050607_145800000_1800000_fc.raw", 1.8e6, 145.8e6),
        ("SDRSharp_20200101_120000Z_433920000Hz_IQ.wav", None, 433.92e6),
        ("SDRuno_20200907_184033Z_88110kHz.wav", None, 88.11e6),
        ("HackRF-20170101_120000-433_920MHz-2MSps-2MHz.complex16s", 2e6, 433.92e6),
        ("wall_2m_5ms_60cm_run12.cf32", None, None),
        ("x_250k_500k.cu8", None, None),
        ("lora_125k_868.1M_1M.cf32", None, 868.1e6),
        ("lora_868.1M_1M_125k.cf32", None, 868.1e6),
        ("lora_125k_868.1M_1Msps.cf32", 1e6, 868.1e6),
        ("lora_bw_125k_868.1M_1M.cf32", 1e6, 868.1e6),
        ("4G_uplink_1.92Msps.cs16", 1.92e6, None),
        ("5G_3.5G_30.72M.cs16", 30.72e6, 3.5e9),
        ("lte_10MHz_30.72Msps.cs16", 30.72e6, None),
        ("lte_806MHz_10MHz_30.72Msps.cs16", 30.72e6, 806e6),
        ("fob_433.92M_315M.cu8", None, None),
        ("capture_2.4M.cu8", None, None),
        ("hf_7.1M_250k.cu8", 250e3, 7.1e6),
        ("g001_915m_1000k.cu8", 1e6, 915e6),
        ("meter_915m.cu8", None, 915e6),
        ("drone_100m_2Msps.cu8", 2e6, None),
        ("drone_433.92M_100m_250k.cu8", 250e3, 433.92e6),
        ("range_32.5m.cu8", None, None),
        ("tx.433.92M.250k.cu8", 250e3, 433.92e6),
        ("g001.433.92M.250k.cu8", 250e3, 433.92e6),
        ("2024-01-15_433MHz_2Msps.cu8", 2e6, 433e6),
        ("2024-01-15_2MSps.cs8", 2e6, None),
        ("2024_01_15_433MHz-2MSps.cs8", 2e6, 433e6),
        ("rx-2_915MHz_1Msps.cu8", 1e6, 915e6),
        ("RTL-20170101_120000-868MHz-2_500MSps.cu8", 2.5e6, 868e6),
        ("cap_433_92MHz_2_4Msps.cu8", None, None),
        ("cap_433_920MHz_2_048Msps.cu8", None, None),
        ("adsb_1090M_2_4M.cu8", None, 1090e6),
        ("cap_2_4GHz_20Msps.cu8", 20e6, None),
        ("cap_868_3M_1024k.cu8", 1024e3, None),
        ("run_1_433.92M_250k.cu8", 250e3, 433.92e6),
        ("run_1_915M_250k.cu8", 250e3, 915e6),
        ("80m_192k.cs16", 192e3, None),
        ("lora_500m_125k.cs16", 125e3, None),
        ("g001_145.8m_250k.cu8", 250e3, 145.8e6),
        ("run.1.433M.250k.cu8", 250e3, None),
        ("x_fs_100M_fc_70M.cu8", 100e6, 70e6),
        ("x_sr_30.72MHz.cu8", 30.72e6, None),
        ("cap_433.92M_10M_samples.cu8", None, 433.92e6),
        ("x_1,090MHz_2,400ksps.cu8", None, None),
        ("x_433,92MHz_2,4Msps.cu8", 2.4e6, 433.92e6),
        ("2023-05-01_12-30-45_2000000SPS_1000000Hz.s16", 2e6, 1e6),
        ("lte_20MHz_1.92Msps.cs16", 1.92e6, None),
        ("wifi_80MHz_100Msps.cs16", 100e6, None),
        ("lora_SF7_125kHz.cs16", None, None),
        ("SDRuno_20200907_184033Z_10000kHz.wav", None, 10e6),
        ("f433.92M.cu8", None, None),
    ],
)
def test_names(name, rate, frequency):
    assert told(name) == (rate, frequency)


@pytest.mark.parametrize(
    ("name", "rate", "frequency"),
    [
        ("x_2MHz_fs_433.92MHz_fc.cu8", 2e6, 433.92e6),
        ("x_433.92MHz_fc_2MHz_fs.cu8", 2e6, 433.92e6),
        ("x_2M_rate_433.92M_freq.cu8", 2e6, 433.92e6),
        ("x_433.92M_freq_2M_rate.cu8", 2e6, 433.92e6),
        ("x_100M_fs_70M_fc.cu8", 100e6, 70e6),
        ("7100k_fc_192k_fs.cs16", 192e3, 7.1e6),
        ("x_433.92MHz_center_200kHz_bw_2Msps.cu8", 2e6, 433.92e6),
        ("x_2Msps_200kHz_bw_433.92MHz.cu8", 2e6, 433.92e6),
        ("fc_433.92M_2Msps_200kHz_bw.cu8", 2e6, 433.92e6),
        ("lora_868.1M_125k_bw.cf32", None, 868.1e6),
        ("lora_868.1M_bw_125k_1M.cf32", 1e6, 868.1e6),
        ("lora_868.1M_250k_bw_125k.cf32", 250e3, 868.1e6),
        ("nr_3.5G_30k_scs.cs16", None, 3.5e9),
        ("fm_100M_fs_2M.cu8", 2e6, 100e6),
        ("fs_500MHz_fc_2GHz.cs16", 500e6, 2e9),
        ("fs2M_fc433.92M.cu8", 2e6, 433.92e6),
        ("x_2Msps_center_freq_433M.cu8", 2e6, 433e6),
        ("x_433.92M_250k_center.cu8", 250e3, 433.92e6),
        ("x_433.92M_250k_dev_3.cu8", 250e3, 433.92e6),
        ("cf32_433.92M_250k.cu8", 250e3, 433.92e6),
        ("low_rate_433.92M_250k.cu8", 250e3, 433.92e6),
        ("high_freq_250k_433.92M.cu8", 250e3, 433.92e6),
        ("symrate_250ksps_433.92M_2Msps.cu8", 2e6, 433.92e6),
        ("dvbs_sr_333k_10491.5M_2Msps.cs16", 2e6, 10491.5e6),
        ("x_433M_1M_fs_2000000.cu8", None, 433e6),
        ("x_1M_fs_2M_fs_3M_fs_4M_fs_5M_fs_6M_fs_7M_fs_8M_fs_9M_fs_10M.cu8", None, None),
    ],
)
def test_a_label_stands_before_or_after_its_number(name, rate, frequency):
    assert told(name) == (rate, frequency)


@pytest.mark.parametrize(
    ("name", "rate", "frequency"),
    [
        ("noaa_137100k.cu8", None, None),
        ("hf_14074k.cs16", None, None),
        ("x_8000k.cs8", 8e6, None),
        ("x_44.1k.f32", 44.1e3, None),
        ("x_250k_433.92M.cu8", 250e3, 433.92e6),
        ("x_433.92M_62.5k.cu8", 62.5e3, 433.92e6),
        ("meteor_lrpt_72k_137.9M.cs16", None, 137.9e6),
        ("lora_sf7_125k_868.1M.cf32", None, 868.1e6),
        ("fsk_9.6k_433.92M.cu8", None, 433.92e6),
        ("fsk_433.92M_9.6k.cu8", None, 433.92e6),
        ("mw_1000k_2M.cs16", None, None),
        ("lte_30.72M.cs16", None, None),
        ("gps_l1_25M.cs16", None, None),
        ("x_27.145M.cu8", None, 27.145e6),
        ("x_100M_70M.cs16", None, None),
        ("x_100M_1000k.cu8", 1e6, 100e6),
        ("fob_433.92M_169M.cu8", None, None),
        ("wifi_2437M_56M.cs16", 56e6, 2437e6),
        ("x_3.5G_122.88M.cs16", 122.88e6, 3.5e9),
        ("x_433.92M_1M_10MS.cu8", None, 433.92e6),
        ("dvbs_sr_333k_10491.5M_2M.cs16", None, 10491.5e6),
        ("x_2.4MS_s_433.92M.cu8", 2.4e6, 433.92e6),
    ],
)
def test_a_number_without_a_unit_must_look_like_its_role(name, rate, frequency):
    assert told(name) == (rate, frequency)


@pytest.mark.parametrize(
    ("name", "rate", "frequency"),
    [
        ("x_868_30MHz_2Msps.cu8", 2e6, None),
        ("x_433-92MHz_2-4Msps.cu8", None, None),
        ("hf_14_074kHz_48ksps.cs16", 48e3, None),
        ("band_902-928MHz_30Msps.cs16", 30e6, None),
        ("sweep_88-108MHz_20Msps.cs8", 20e6, None),
        ("sweep-88-108MHz-20MSps.cs8", 20e6, None),
        ("x_433.05-434.79MHz_2Msps.cu8", 2e6, None),
        ("ism_863-870M_10M.cs16", 10e6, None),
        ("run-1-433.92M-250k.cu8", 250e3, 433.92e6),
        ("run_1_20Msps.cs16", 20e6, None),
        ("20240101-120000-433920000Hz-2Msps.cu8", 2e6, 433.92e6),
    ],
)
def test_digits_that_may_belong_together_give_no_value(name, rate, frequency):
    assert told(name) == (rate, frequency)


@pytest.mark.parametrize(
    ("name", "rate", "frequency"),
    [
        ("tone_100kHz_1Msps.cf32", 1e6, None),
        ("nr_scs_30kHz_61.44Msps.cs16", 61.44e6, None),
        ("dab_1.536MHz_2.048Msps.cu8", 2.048e6, None),
        ("hf_7.1MHz_10Msps.cs16", 10e6, None),
        ("hf_fc_7.1MHz_10Msps.cs16", 10e6, 7.1e6),
        ("dcf77_77.5kHz_12ksps.cs16", 12e3, 77.5e3),
        ("wifi_2.4GHz_ch6_20Msps.cs16", 20e6, None),
        ("wifi_2.437GHz_ch6_20Msps.cs16", 20e6, 2437e6),
    ],
)
def test_a_width_an_offset_or_a_band_is_no_tuning(name, rate, frequency):
    assert told(name) == (rate, frequency)


@pytest.mark.parametrize(
    ("name", "rate", "frequency"),
    [
        ("g001_0.125M_250k.cu8", 250e3, 125e3),
        ("g001_13.56M_1000k.cu8", 1e6, 13.56e6),
        ("SDRuno_20200907_184033Z_125kHz.wav", None, 125e3),
        ("SDRSharp_20150804_204139Z_0Hz_IQ.wav", None, None),
        ("wifi_5GHz_SDRSharp_20240305_101112Z_5800000000Hz_IQ.wav", None, 5.8e9),
        ("x_20240305_101112Z_200kHz_433.92M_1Msps.cu8", 1e6, 433.92e6),
        ("baseband_10000000Hz_14-32-11_05-03-2024.wav", None, 10e6),
        ("USRP-433_920MHz-2MSps-2MHz.complex", 2e6, 433.92e6),
        ("RTL-SDR-20240305_101112-433,92MHz-2,4MSps-1MHz.complex16s", 2.4e6, 433.92e6),
    ],
)
def test_a_recorders_pattern_settles_what_numbers_leave_open(name, rate, frequency):
    assert told(name) == (rate, frequency)


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("gqrx_20240305_101112_433920000_2400000_fc.raw", datetime(2024, 3, 5, 10, 11, 12, tzinfo=UTC)),
        (
            "sigdigger_20240305_101112Z_2400000_433920000_float32_iq.raw",
            datetime(2024, 3, 5, 10, 11, 12, tzinfo=UTC),
        ),
        ("sigdigger_2400000_433920000_float32_iq.raw", None),
        ("name-f4.339200e+08-s2.400000e+06-t20240305101112.cfile", None),  # its time is local
    ],
)
def test_recorders_names_tell_everything(tmp_path, iq, name, time):
    iq.tofile(tmp_path / name)
    recording = rfsense.open(tmp_path / name)
    assert (recording.format, recording.samples, recording.start_time) == ("cf32", len(iq), time)
    assert (recording.sample_rate, recording.center_frequency) == (2.4e6, 433.92e6)


def test_a_rate_from_elsewhere_shows_what_a_number_is(tmp_path, iq):
    write_recording(tmp_path / "tone_1kHz.wav", iq, sample_rate=48e3)
    assert rfsense.open(tmp_path / "tone_1kHz.wav").center_frequency is None
    iq.tofile(path := tmp_path / "x_100M.cf32")
    assert rfsense.open(path, sample_rate=2e6).center_frequency == 100e6
    assert rfsense.open(path, sample_rate=100e6).center_frequency is None
