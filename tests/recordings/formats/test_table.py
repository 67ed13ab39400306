import numpy as np
import pytest

import rfsense
from rfsense.recordings.formats import table

VALUES = (np.random.default_rng(5).normal(size=(40, 12)) * np.logspace(-3, 4, 12)).round(6)
NAMES = [f"bin {column}" for column in range(12)]


def text_of(values=VALUES, delimiter=",", spell="{:.6f}".format, above=(), index=None, end="\n"):
    rows = [[*([index(row)] if index else []), *map(spell, cells)] for row, cells in enumerate(values)]
    return "".join(delimiter.join(row) + end for row in [*above, *rows])


def localised(thousands, decimal, quote=""):
    return lambda value: quote + f"{value:,.6f}".translate({44: thousands, 46: decimal}) + quote


@pytest.fixture(params=["cell by cell", "compiled, in pieces"])
def opened(request, tmp_path, monkeypatch):
    if request.param == "cell by cell":
        monkeypatch.setattr(table, "_parse_plain", lambda *_: None)
    else:
        monkeypatch.setattr(table, "CHUNK_BYTES", 1000)

    def open_text(text, encoding="utf-8", **options):
        (tmp_path / "x.csv").write_bytes(text.encode(encoding))
        return rfsense.open(tmp_path / "x.csv", **options)

    return open_text


COMMA = localised("", ",")
LAYOUTS = {
    "plain": text_of(),
    "no final newline": text_of().rstrip(),
    "windows": text_of(end="\r\n"),
    "classic mac": text_of(end="\r"),
    "blank rows": ",,,\n" + text_of(end="\n\n") + ",,,,\n",
    "tabs": text_of(delimiter="\t"),
    "comma and space": text_of(delimiter=", "),
    "aligned": text_of(delimiter=" ", spell="{:22.14e}".format),
    "closing delimiter": text_of(end=",\n"),
    "quoted": text_of(spell='"{:.6f}"'.format),
    "header": text_of(above=[NAMES]),
    "header and units": text_of(above=[NAMES, ["V"] * 12]),
    "comment": text_of(above=[["# 40 frames", " 12 bins"]]),
    "numbered header": text_of(above=[[str(column) for column in range(12)]]),
    "title": text_of(above=[["Scan 3, 2024"], [], NAMES]),
    "padded title": text_of(above=[["2024", *[""] * 11]]),
    "index": text_of(index=str),
    "pandas": text_of(above=[["", *map(str, range(12))]], index=str),
    "r": text_of(above=[NAMES], index=lambda row: f'"{row + 1}"'),
    "ranges above times": text_of(
        above=[["t / range", *(f"{0.5 + 0.03 * column:.2f}" for column in range(12))]],
        index=lambda row: f"{0.014 * row:.3f}",
    ),
    "coarsely rounded axes": text_of(
        above=[["", *(f"{0.009 * column:.2f}" for column in range(12))]], index=lambda row: f"{row / 300:.2f}"
    ),
    "time stamps": text_of(index=lambda row: f"2024-01-01 10:00:{row:02}"),
    "index and time": text_of(index=lambda row: f"{row},{row / 7:.3f}"),
    "german": text_of(delimiter=";", spell=COMMA),
    "german with everything": "sep=;\n"
    + text_of(delimiter=";", spell=localised(".", ","), above=[["Messung 1"], ["Nr", *NAMES]], index=str),
    "french": text_of(delimiter=";", spell=localised("\u202f", ",")),
    "swiss": text_of(delimiter=";", spell=localised("’", ".")),
    "swedish": text_of(delimiter="\t", spell=COMMA).replace("-", "−"),
    "quoted decimal commas": text_of(spell=localised("", ",", '"')),
    "quoted thousands": text_of(spell=localised(",", ".", '"')),
    "spaces and decimal commas": text_of(delimiter=" ", spell=COMMA),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_numbers(opened, layout):
    recording = opened(LAYOUTS[layout])
    np.testing.assert_array_equal(recording.read(), VALUES)
    assert recording.warnings == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("above", [[], [["Mesure d'été"]]])
def test_as_spreadsheets_encode_it(opened, encoding, above):
    np.testing.assert_array_equal(opened(text_of(above=above), encoding).read(), VALUES)


@pytest.mark.parametrize(
    "text",
    [
        text_of(VALUES[:, 4:6]),
        text_of(VALUES[:, 4:6], ";", COMMA),
        text_of(VALUES[:, 4:6], above=[["0", "1"]]),
        text_of(VALUES[:, 4:6], index=str),
        text_of(VALUES[:, [5, 4]], above=[["Q", "I"]]),
        text_of(VALUES[:, 3:6], above=[["rssi", "real", "imag"]]),
    ],
)
def test_two_columns_are_i_and_q(opened, text):
    np.testing.assert_array_equal(opened(text).read(), VALUES[:, 4:6] @ [1, 1j])


@pytest.mark.parametrize(
    "form", ["{0.real}{0.imag:+}i", "{0.real} + {0.imag}i", "{0}", " ({0.real}{0.imag:+e}j)"]
)
@pytest.mark.parametrize(("columns", "delimiter"), [(1, ","), (3, ","), (3, "   ")])
def test_complex_text(opened, form, columns, delimiter):
    values = (VALUES[:, 5 : 5 + columns] + 1j * VALUES[:, :columns]).round(5)
    text = text_of(values, delimiter, form.format).replace("+ -", "- ")
    np.testing.assert_allclose(opened(text).read(), values.squeeze())


def test_one_column_with_decimal_commas_is_not_two_of_integers(opened, rng):
    np.testing.assert_array_equal(opened(text_of(VALUES[:, 5:6], spell=COMMA)).read(), VALUES[:, 5])
    for low in (-100, 0):
        counts = rng.integers(low, 255, (40, 2))
        np.testing.assert_array_equal(opened(text_of(counts, spell=str)).read(), counts @ [1, 1j])


def test_one_row_is_a_vector(opened):
    np.testing.assert_array_equal(opened(text_of(VALUES[:1])).read(), VALUES[0])


def test_a_ramp_is_data(opened):
    ramp = np.arange(240).reshape(20, 12)
    np.testing.assert_array_equal(opened(text_of(ramp)).read(), ramp)


def test_a_time_column_gives_the_rate_only_if_it_states_its_unit(opened):
    def timed(name, columns):
        return opened(
            text_of(VALUES[:, :columns], above=[[name, *NAMES[:columns]]], index=lambda row: f"{4 * row}")
        )

    assert timed("Time (ms)", 1).sample_rate == 250
    assert timed("time_s", 12).metadata["frame_rate"] == 0.25
    assert timed("time", 1).sample_rate is None


def test_an_index_in_any_column_and_var(opened):
    text = text_of(np.c_[VALUES[:, :3], np.arange(40)], above=[["a", "b", "c", "frame"]])
    np.testing.assert_array_equal(opened(text).read(), VALUES[:, :3])
    np.testing.assert_array_equal(opened(text, var="b").read(), VALUES[:, 1])
    np.testing.assert_array_equal(opened(text, var="c,a").read(), VALUES[:, [2, 0]] @ [1, 1j])


@pytest.mark.parametrize("footer", ["Total,1,2,3,4,5,6,7,8,9,10,11\n", "Exported on Monday\n", "0.1,0.2,0."])
def test_a_footer_or_a_cut_row_is_left_out_with_a_warning(opened, footer):
    recording = opened(text_of() + footer)
    np.testing.assert_array_equal(recording.read(), VALUES)
    assert "last line" in recording.warnings[0]


@pytest.mark.parametrize("cell", ["", "n/a", "#DIV/0!", "#N/A", "(-1)", "inf", "1.2.3"])
@pytest.mark.parametrize(("row", "column"), [(0, 0), (0, 11), (30, 0), (30, 4)])
def test_a_bad_cell_is_named(opened, cell, row, column):
    cells = VALUES.astype(object)
    cells[row, column] = cell
    with pytest.raises(rfsense.InputError, match=f"line {row + 1}, column {column + 1} "):
        opened(text_of(cells, spell=str))


@pytest.mark.parametrize("width", [11, 13])
@pytest.mark.parametrize("row", [0, 30])
def test_a_ragged_row_is_named(opened, width, row):
    rows = [*VALUES[:row], np.resize(VALUES[row], width), *VALUES[row + 1 :]]
    with pytest.raises(rfsense.InputError, match=f"line {row + 1} has {width} column"):
        opened(text_of(rows))


def test_decimal_commas_between_commas(opened):
    values = VALUES[:, :2] @ [1, 1j]
    text = text_of(values[:, None], spell=lambda z: f"{z.real:.6f}{z.imag:+.6f}i".replace(".", ","))
    np.testing.assert_array_equal(opened(text).read(), values)
    with pytest.raises(rfsense.InputError, match="both decimals and columns"):
        opened(text_of(spell=COMMA))


def test_a_mark_that_may_separate_thousands_is_not_guessed_at(opened):
    with pytest.raises(rfsense.InputError, match="thousands separator"):
        opened("987;1,234;5,678\n" * 3 + "12;345;1,000\n")


@pytest.mark.parametrize("phases", [[-0.5, -1234.25, -3.0], [0.5, -0.25, -1.0]])
def test_brackets_are_a_spreadsheets_minus_sign(opened, phases):
    cells = [f'"({-phase:,})"' if phase < 0 else phase for phase in phases]
    recording = opened("Magnitude,Phase (rad)\n" + "".join(f"2.5,{cell}\n" for cell in cells * 4))
    np.testing.assert_allclose(recording.read(), 2.5 * np.exp(1j * np.array(phases * 4)))


def test_brackets_beside_complex_cells(opened):
    assert opened("(1.5+2j)\n(0.5)\n(3.5-1j)\n").read().tolist() == [1.5 + 2j, -0.5, 3.5 - 1j]


@pytest.mark.parametrize("cell", ["45°", "-3.2 dB", "0.5-"])
def test_a_column_of_nearly_numbers_is_not_left_out_in_silence(opened, cell):
    recording = opened("".join(f"{value},{cell}\n" for value in VALUES[:, 0]))
    assert f"column 2, which holds {cell!r}" in recording.warnings[0]


def test_nan_is_refused_when_read_unless_it_is_kept(opened):
    frames = VALUES.copy()
    frames[30] = np.nan
    recording = opened(text_of(np.c_[np.arange(len(frames)), frames], spell=str))
    with pytest.raises(rfsense.InputError, match=r"sample \[30, 0\] is NaN"):
        recording.read()
    recording.keeps_nan = True
    np.testing.assert_array_equal(recording.read(), frames)
    with pytest.raises(rfsense.InputError, match="time or number is NaN"):
        opened("time (s),x\n0.1,5\n0.2,3\nnan,nan\n0.4,6\n0.5,1\n")
