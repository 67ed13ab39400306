"""How long a command takes when it has almost nothing to do. A first run starts from an empty cache of compiled
code, as after installing; the input is the job's default simulation."""

from benchmarks.harness import Row, time_command


def rows(folder):
    scan, sense, radar, room = (folder / f"{name}.npz" for name in ("scan", "sense", "radar", "room"))
    for job, path in (("spectrum", scan), ("sense", sense), ("radar", radar), ("presence", room)):
        yield Row(
            f"`rfsense simulate {job}`", "default", time_command("simulate", job, "-o", path, repeats=1)
        )
    time_command("simulate", "emitters", "-o", folder / "fleet", repeats=1)
    yield Row("`rfsense --help`", "", time_command("--help", repeats=5))
    commands = {
        "spectrum scan": [scan],
        "spectrum sense": [sense, "--block", 256],
        "radar detect": [radar, "--axes", "range,pulse"],
        "presence detect": [room],
        "emitters evaluate": [folder / "fleet"],
        "demo": ["--report", folder / "demo.html"],
    }
    for name, arguments in commands.items():
        cache = {"NUMBA_CACHE_DIR": str(folder / name)}
        for run in ("first run", "second run"):
            yield Row(f"`rfsense {name}`", run, time_command(*name.split(), *arguments, repeats=1, env=cache))
