"""Write what users store, with the installed release and its own simulators: python make_files.py FOLDER.

Run it once at each release, into a folder named after the version, and commit the folder. `answers.json`
holds what that release made of its own files.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np

from rfsense import emitters, presence, ris, stats, studies
from rfsense.recordings import write_recording

STUDY = 'seed = 4\ndetectors = ["energy"]\n[scene]\nkind = "sensing"\n[sweep]\npfa = 0.1\nsnr_db = [-10, 0]\nm = 16\n'


def presence_models():
    def room(seed, occupied):
        people = [presence.Person(1.5, 15, snr_db=30)] if occupied else []
        return presence.simulate(people, duration_s=2, frame_rate=10, seed=seed).samples[:, ::4].astype("f4")

    for seed in range(4):
        write_recording(f"scratch/{seed}_{'yes' if seed % 2 else 'no'}.npy", room(seed, seed % 2))
    write_recording("room.npz", np.concatenate([room(1, True)[:15], room(2, False)[:5]]))
    answers = {}
    for method in ("envelope-svm", "ica-svm"):
        presence.train("scratch", method=method, seed=0).save(name := f"presence-{method}.model")
        found = presence.detect("room.npz", 10, model=presence.load_model(name))
        answers[name] = {"method": method, "score": found.score, "status": found.status}
    shutil.rmtree("scratch")
    return answers


def emitter_models():
    scene = emitters.simulate(transmitters=2, recordings=4, records=6, samples=1500, snr_db=25, seed=1)
    for name, (held_out, *others) in scene.recordings.items():
        write_recording(f"{name}.npz", held_out[:3].astype("c8"), sample_rate=scene.sample_rate)
        for number, records in enumerate(others):
            write_recording(f"scratch/{name}/{number}.npz", records, sample_rate=scene.sample_rate)
    answers = {}
    for method in ("hardware", "cib-aib"):
        emitters.enroll("scratch", method=method, jobs=1).model.save(name := f"emitters-{method}.model")
        found = {each: emitters.identify(name, f"{each}.npz") for each in scene.recordings}
        answers[name] = {
            each: {"nearest": one.nearest, "status": one.status, "p_value": one.p_value}
            for each, one in found.items()
        }
    shutil.rmtree("scratch")
    return answers


def calibrations():
    answers = {}
    for name, lower_tail in (("calibration.json", False), ("calibration-lower.json", True)):
        values = np.random.default_rng(0).exponential(size=300).round(5)
        stats.calibrate(values, lower_tail=lower_tail).save(name)
        answers[name] = {"threshold": stats.load_calibration(name).threshold(0.05), "lower_tail": lower_tail}
    return answers


def settings():
    rng = np.random.default_rng(0)
    channel, incident = (rng.normal(size=(*shape, 2)) @ [1, 1j] for shape in ((2, 8), (8,)))
    np.save("channel.npy", channel)
    np.save("incident.npy", incident)
    answers = {}
    for name, options in (("setting-bits", {"bits": 2}), ("setting-connected", {"surface": "full"})):
        design = ris.design(channel, incident, **options)
        for suffix in (".npz", ".mat", ".npy", *[".csv"] * ("bits" in options)):
            design.save(name + suffix)
            answers[name + suffix] = {"gain_db": design.gain_db, "options": options}
    return answers


def study():
    Path("study.toml").write_text(STUDY)
    result = studies.study("study.toml", "study", quick=True, jobs=1)
    for name in result.files:
        if not name.endswith((".csv", ".json")):  # the figures and the page are large, and are never read
            Path("study", name).unlink()
    return {"chunks": result.computed_chunks}


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    os.chdir(sys.argv[1])
    parts = (presence_models, emitter_models, calibrations, settings, study)
    Path("answers.json").write_text(json.dumps({part.__name__: part() for part in parts}, indent=1) + "\n")
