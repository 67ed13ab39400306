"""Eight antennas, a Rician G. No package does these jobs, so each peer is the usual NumPy script.

The optimal setting's peer is the paper's eq. 16 with two eigendecompositions, and the 1-bit peer improves one
element at a time from eight starts. The peer of `sense` loads the file, whitens it, and takes each block's
energy along the surface's direction and its eigenvalues. The peer of `size` is the paper's scheme simulated
from snapshots with the paper's formulas, for the same number of trials.
"""

from functools import partial

import numpy as np
from scipy import linalg

from benchmarks.harness import Row, time_call, time_command
from rfsense import ris
from rfsense.signals.noise import complex_noise

BLOCK = 1024


def by_eigendecomposition(channel, incident):
    _, receive = np.linalg.eigh(channel.conj().T @ channel)
    _, arrive = np.linalg.eigh(np.outer(incident, incident.conj()))
    return receive @ arrive.conj().T


def by_single_flips(channel, incident):
    columns, best = (channel * incident).T, (0, None)
    for signs in np.random.default_rng(0).choice([1, -1], (8, len(incident))):
        response, improved = signs @ columns, True
        while improved:
            improved = False
            for element, column in enumerate(columns):
                flipped = response - 2 * signs[element] * column
                if np.linalg.norm(flipped) > np.linalg.norm(response):
                    response, signs[element], improved = flipped, -signs[element], True
        best = max(best, (np.linalg.norm(response), signs), key=lambda each: each[0])
    return best[1]


def sense_by_script(path, covariance, channel):
    whitener = np.linalg.inv(linalg.sqrtm(covariance))
    blocks = (whitener @ np.load(path)).reshape(len(channel), -1, BLOCK).swapaxes(0, 1)
    along = np.linalg.svd(whitener @ channel)[0][:, 0]
    return (abs(along.conj() @ blocks) ** 2).sum(axis=-1), np.linalg.eigvalsh(blocks @ blocks.conj().mT)


def paper_by_script(scenario, snr_db, snapshots, trials):
    rng, size = np.random.default_rng(0), scenario.group_size
    colour = linalg.sqrtm(scenario.noise_covariance)
    whitener = np.linalg.inv(colour)
    drawn, statistics = scenario.draw(rng, trials), np.zeros(trials)
    for trial, group in np.ndindex(trials, scenario.group_count):
        part = slice(group * size, (group + 1) * size)
        channel, incident = (
            drawn.channel[trial, :, part],
            scenario.amplitude(snr_db) * drawn.incident[trial, part],
        )

        def covariance(signal):
            noise = colour @ complex_noise(rng, (len(signal), snapshots))
            white = whitener @ (np.outer(signal, complex_noise(rng, snapshots)) + noise)
            return white @ white.conj().T / snapshots

        seen = whitener @ channel
        estimate = linalg.eigh(seen.conj().T @ covariance(channel @ incident) @ seen, seen.conj().T @ seen)[
            1
        ][:, -1]
        setting = by_eigendecomposition(seen, estimate)
        along = seen @ setting @ estimate
        statistics[trial] += (
            along.conj() @ covariance(channel @ setting @ incident) @ along / np.vdot(along, along)
        ).real
    return statistics


def design_rows(folder):
    for elements in (512, 5120, 16_384):
        link, size = ris.SimulatedLink(ris.Scenario(elements=elements), 0, seed=0), f"L = {elements:,}"
        arrays = link.channel, link.incident
        ours = time_call(partial(ris.optimal_setting, *arrays, ris.Surface("full")), repeats=200, memory=True)
        if elements == 512:
            peer = time_call(partial(by_eigendecomposition, *arrays))
            yield Row("ris.optimal_setting, full", size, ours, "two eigendecompositions", peer)
        else:
            yield Row("ris.optimal_setting, full", size, ours)
        if elements < 10_000:
            ours = time_call(partial(ris.design, *arrays, bits=1), memory=True)
            peer = time_call(partial(by_single_flips, *arrays), repeats=1, warm=False)
            yield Row("ris.design, 1 bit", size, ours, "NumPy script", peer)
        np.save(folder / "G.npy", link.channel)
        np.save(folder / "h.npy", link.incident)
        files = "--channel", folder / "G.npy", "--incident", folder / "h.npy", "-o", folder / "setting.npz"
        yield Row(
            "rfsense ris design --surface full",
            size,
            time_command("ris", "design", "--surface", "full", *files),
        )


def sense_rows(folder):
    link = ris.SimulatedLink(ris.Scenario(), None, seed=0)
    path, covariance, channel = folder / "phase2.npy", folder / "noise.npy", folder / "G.npy"
    np.save(covariance, link.noise_covariance)
    np.save(channel, link.channel)
    for blocks in (200, 2000):
        np.save(path, link.noise(blocks * BLOCK).astype(np.complex64))
        size = f"8 × {blocks * BLOCK:,} samples"
        call = partial(ris.sense, path, noise=link.noise_covariance, channel=link.channel, block=BLOCK)
        peer = time_call(partial(sense_by_script, path, link.noise_covariance, link.channel), memory=True)
        yield Row("ris.sense", size, time_call(call, memory=True), "NumPy script", peer)
        options = "--noise", covariance, "--channel", channel, "--block", BLOCK
        yield Row("rfsense ris sense", size, time_command("ris", "sense", path, *options))


def size_rows(folder):
    for elements, trials in ((64, 1000), (640, 100)):
        scenario, size = ris.Scenario(elements=elements), f"L = {elements}"
        call = partial(
            ris.detection_probability, scenario, -8, 16 * elements, method="group-wise", trials=trials
        )
        peer = time_call(partial(paper_by_script, scenario, -8, 64, trials // 10), repeats=2).scaled(10)
        yield Row(
            "ris.detection_probability, group-wise",
            f"{size}, {trials:,} trials",
            time_call(call, memory=True),
            "NumPy script",
            peer,
        )
        question = {"elements": elements, "snapshots": 16 * elements, "pfa": 0.01}
        yield Row("ris.size", size, time_call(partial(ris.size, **question), repeats=1, warm=False))
        options = [part for name, value in question.items() for part in (f"--{name}", value)]
        yield Row("rfsense ris size", size, time_command("ris", "size", *options, repeats=1))
        link = ris.SimulatedLink(scenario, -20, seed=0)
        call = partial(ris.listen, link, noise=link.noise_covariance, channel=link.channel)
        yield Row("ris.listen, simulated hardware", size, time_call(call, memory=True))
        yield Row(
            "rfsense simulate ris",
            size,
            time_command("simulate", "ris", "-o", folder / "scene.npy", "--elements", elements),
        )


def rows(folder):
    for part in (design_rows, sense_rows, size_rows):
        yield from part(folder)
