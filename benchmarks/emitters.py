"""All four integrated bispectra of 4,200 real records of 5,000 samples (39 segments of 128), on one
core. higher-spectrum and pybispectra compute only the bispectrum, on 30 records, and are scaled up;
higher-spectrum runs without its optional C core, which its package does not build. Batched NumPy
works in single precision on the same non-redundant triangle as we do. CCA fuses two sets of 63 features. The
commands run on seven simulated OFDM transmitters, and have no peer.
"""

from pathlib import Path

import numpy as np

from benchmarks.harness import Row, time_call, time_command
from rfsense import emitters
from rfsense.recordings import write_recording

RECORDS, SAMPLES, SIZE, FEW = 4200, 5000, 128, 30


def segments_of(records):
    return records[:, : SAMPLES // SIZE * SIZE].reshape(len(records), -1, SIZE)


def batched_numpy(records):
    first, second = np.array([(k, m) for k in range(1, 64) for m in range(1, min(k, 64 - k) + 1)]).T
    rays = np.minimum(np.arctan2(second, first) / (np.pi / 4) * 32, 31).astype(int)
    paths = [(first == k) | (second == k) for k in range(1, 64)]
    for path in (rays, np.hypot(first, second).round(), first):
        paths += [path == value for value in np.unique(path)]
    means = (np.array(paths) / np.sum(paths, axis=1, keepdims=True)).T.astype(np.float32)
    window, features = np.hanning(SIZE + 1)[:-1].astype(np.float32) / SIZE, []
    for batch in np.array_split(records, max(len(records) // 100, 1)):
        segments = segments_of(batch / abs(batch).max(axis=1, keepdims=True))
        x = np.fft.rfft((segments - segments.mean(axis=2, keepdims=True)) * window)
        conjugate, rows = x.conj(), []
        for k in range(1, 64):
            stop = min(k, 64 - k) + 1
            rows.append(x[:, None, :, k] @ (x[..., 1:stop] * conjugate[..., k + 1 : k + stop]))
        features.append(np.log(abs(np.concatenate(rows, axis=2)[:, 0]) @ means / x.shape[1]))
    return np.vstack(features)


def higher_spectrum(records):
    from spectrum.bispectrumd import bispectrumd

    return [bispectrumd(record.astype(float), nfft=SIZE, wind=1, nsamp=SIZE, overlap=0) for record in records]


def pybispectra(records):
    from pybispectra import Bispectrum, compute_fft

    epochs = segments_of(records).transpose(1, 0, 2).astype(float)
    coefficients, frequencies = compute_fft(epochs, SIZE, n_points=SIZE, verbose=False)
    Bispectrum(coefficients, frequencies, SIZE, verbose=False).compute((tuple(range(len(records))),) * 3)


def bispectra_rows():
    from sklearn.cross_decomposition import CCA

    records = np.random.default_rng(0).standard_normal((RECORDS, SAMPLES), np.float32)
    found = emitters.integrated_bispectra(records)
    assert np.allclose(np.hstack(list(found.values()))[:FEW], batched_numpy(records[:FEW]), atol=1e-3)
    job, size = "integrated_bispectra", "4,200 records"
    ours = time_call(lambda: emitters.integrated_bispectra(records), repeats=5, memory=True)
    for name, peer in (("higher-spectrum", higher_spectrum), ("pybispectra", pybispectra)):
        timing = time_call(lambda peer=peer: peer(records[:FEW]), repeats=2)
        yield Row(job, size, ours, name, timing.scaled(RECORDS / FEW))
    yield Row(job, size, ours, "batched NumPy", time_call(lambda: batched_numpy(records)))
    tenth = records[: RECORDS // 10]
    ours = time_call(lambda: emitters.integrated_bispectra(tenth), repeats=5, memory=True)
    yield Row(job, "420 records", ours, "batched NumPy", time_call(lambda: batched_numpy(tenth)))
    pair = np.hstack([found["cib"], found["aib"]])
    peer = time_call(lambda: CCA(15).fit(found["cib"], found["aib"]), repeats=1, warm=False)
    yield Row("CcaFusion.fit", size, time_call(lambda: emitters.CcaFusion().fit(pair)), "scikit-learn", peer)


def rows(folder: Path):
    yield from bispectra_rows()
    for records in (12, 120):
        scene, size = emitters.simulate(records=records), f"{35 * records:,} records"
        radios, model = folder / f"radios{records}", folder / f"model{records}"
        for name, own in scene.recordings.items():
            for number, samples in enumerate(own):
                write_recording(radios / name / f"{number}.npz", samples, sample_rate=scene.sample_rate)
        enroll = time_command("emitters", "enroll", radios, "-o", model, "--jobs", 1, repeats=1)
        assert enroll.megabytes < 1024
        yield Row("emitters enroll --jobs 1", size, enroll)
        yield Row(
            "emitters.enroll", size, time_call(lambda scene=scene: emitters.enroll(scene.recordings), 1)
        )
        yield Row("emitters evaluate", size, time_command("emitters", "evaluate", radios, repeats=1))
        file, size = radios / "tx1" / "0.npz", f"{records} records"
        yield Row("emitters identify", size, time_command("emitters", "identify", model, file, repeats=1))
        known = emitters.load_model(model)
        call = time_call(lambda known=known, file=file: emitters.identify(known, file), memory=True)
        yield Row("emitters.identify", size, call)
    burst = scene.samples[0, 0, 0]
    yield Row(
        "emitters.identify", "1 record", time_call(lambda: emitters.identify(known, burst), repeats=200)
    )
    yield Row(
        "emitters enroll --jobs 2",
        "4,200 records",
        time_command("emitters", "enroll", radios, "-o", model, "--jobs", 2, repeats=1),
    )
