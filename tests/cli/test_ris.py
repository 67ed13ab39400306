import numpy as np
import pytest

from rfsense.signals.noise import complex_noise

LINK = ("--channel", "s.channel.npy", "--incident", "s.incident.npy")


@pytest.fixture(autouse=True)
def scene(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("simulate", "ris", "-o", "s.npy", "--elements", 16, "--snr-db", -10, "--json").json["truth"][
        "present"
    ]


def gain_db(matrix):
    return 20 * np.log10(np.linalg.norm(np.load("s.channel.npy") @ matrix @ np.load("s.incident.npy")))


def test_a_simulation_is_sensed_as_it_is_and_a_bad_file_does_not_stop_the_rest(cli):
    cli("simulate", "ris", "-o", "quiet.sigmf-meta", "--absent")
    run = cli("ris", "sense", "s.npy", "missing.npy", "quiet.sigmf-meta", "--json")
    assert run.status == 2
    assert [(each["detected"], each["tests"], each["pfa"]) for each in run.lines] == [
        (True, 1, 1e-3),
        (False, 1, 1e-3),
    ]
    assert "transmitter detected" in cli("ris", "sense", "s.npy").out


def test_design_writes_the_matrix_or_the_coefficients(cli):
    result = cli("ris", "design", *LINK, "--surface", "full", "-o", "full.npy", "--json").json
    matrix = np.load("full.npy")
    assert np.allclose(matrix @ matrix.conj().T, np.eye(16))
    assert result["gain_db"] == pytest.approx(gain_db(matrix))
    result = cli("ris", "design", *LINK, "--surface", "diagonal", "--bits", 3, "-o", "few.npy", "--json").json
    assert np.allclose(np.load("few.npy") ** 8, np.ones(16))
    assert result["gain_db"] == pytest.approx(gain_db(np.diag(np.load("few.npy"))))
    cli("ris", "design", *LINK, "--groups", 2, "-o", "groups.npy")
    assert not np.load("groups.npy")[:8, 8:].any()


def test_design_reads_named_arrays_and_phase_1(cli):
    np.savez("link.npz", G=np.load("s.channel.npy"), h=np.load("s.incident.npy"))
    best = cli("ris", "design", "--channel", "link.npz:G", "--incident", "link.npz:h", "--json").json[
        "gain_db"
    ]
    recordings = ("--incident", "s.phase1.npy", "--patterns", "s.patterns.npy", "--noise", "s.noise.npy")
    assert cli("ris", "design", *LINK[:2], *recordings, "-o", "out.npy", "--json").json["method"] == "joint"
    assert gain_db(np.diag(np.load("out.npy"))) > best - 0.5


def test_tables_of_bits_and_decibels_give_a_grid_of_bits(cli, rng):
    wanted, tried = rng.integers(2, size=12), rng.integers(2, size=(100, 12))
    np.savetxt("patterns.csv", tried, "%d", ",")
    np.savetxt("rssi.csv", 20 * np.log10(abs(5 + 1j + (1 - 2 * tried) @ (1 - 2 * wanted))) - 70)
    files = ("--patterns", "patterns.csv", "--powers-db", "rssi.csv")
    assert cli("ris", "design", *files, "--bits", 1, "--rows", 3, "-o", "grid.txt").status == 0
    assert np.array_equal(np.loadtxt("grid.txt"), wanted.reshape(3, 4))


def test_a_measured_codebook_exports_its_best_setting(cli):
    np.savez(
        "book.npz",
        gain_db=[[-60, -70], [-65, -50], [-80, -80]],
        rx_deg=[0, 30],
        settings=np.eye(3, 4, dtype=int),
    )
    result = cli(
        "ris", "design", "--codebook", "book.npz", "--rx-deg", 29, "--bits", 1, "-o", "best.csv", "--json"
    ).json
    assert (result["entry"], result["gain_db"]) == (1, -50)
    assert np.loadtxt("best.csv", delimiter=",").tolist() == [0, 1, 0, 0]


def test_size_takes_a_link_budget(cli):
    budget = ("--transmit-dbm", 0, "--noise-dbm", -55, "--distances", "100,10")
    result = cli("ris", "size", "--snapshots", 100, *budget, "--method", "known-channel", "--json").json
    assert (result["solved_for"], result["element_snr_db"]) == ("elements", pytest.approx(-35))
    assert "--frequency" in result["warnings"][0]


@pytest.mark.parametrize(
    "arguments",
    [
        ("design", *LINK, "--surface", "full"),
        ("design", *LINK, "--bits", 1, "--rows", 4),
        ("design", "--codebook", "gains.npy"),
        ("sense", "s.npy", "--block", 64),
        ("size", "--elements", 8, "--snapshots", 40, "--antennas", 2, "--method", "known-channel"),
    ],
)
@pytest.mark.slow
def test_reports(cli, tmp_path, arguments):
    np.save("gains.npy", [-50.0, -40, -45])
    assert cli("ris", *arguments, "--report", "page.html").status == 0
    assert (tmp_path / "page.html").read_text().count("data:image/png") >= 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("design", *LINK, "-o", "s.channel.npy"), "is an input"),
        (("design", *LINK, "-o", "out.xls"), "kind of output"),
        (("design", *LINK, "--surface", "group", "--groups", 5), "does not divide"),
        (("design", *LINK[:2], "--incident", "s.direct.npy"), "one value for each element"),
        (("design",), "give --channel"),
        (("sense", "alone.npy"), "give --noise"),
        (("sense", "s.npy", "--noise", "s.noise.npy", "--noise-power", 1), "only one"),
        (("size", "--elements", 64, "--snapshots", 1024, "--groups", 7), "does not divide"),
        (("size", "--elements", 64, "--transmit-dbm", 3), "link budget needs"),
    ],
)
def test_bad_usage_is_one_message(cli, rng, arguments, cause):
    np.save("alone.npy", complex_noise(rng, (2, 50)))
    run = cli("ris", *arguments)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert cause in run.err
