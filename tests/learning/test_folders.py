import pytest

from rfsense.core.errors import InputError
from rfsense.learning import read_labels, recordings_under

NAMES = ["a/one.npy", "a/two.sigmf-meta", "b/one.npy"]
COLUMNS = {"label": ["present"], "obstacle": ["wall"]}


def read(tmp_path, text, encoding="utf-8", **settings):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    found = read_labels(tmp_path / "table.csv", NAMES, COLUMNS, **settings)
    return {name: tuple(row.cells.values()) for name, row in found.items()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "file,label,obstacle\na/one.npy,yes,brick\na/two.sigmf-meta,no\n",
        "Wall;Present;Path\r\nbrick;yes;a\\one.npy\r\n;no;two.sigmf-data\r\n;;\r\n",
        "sep=|\nlabel|file|obstacle\nyes|./a/one.npy|brick\nno|two|\n",
        "Trials, of March, 2026\n\nnote\tfile\tobstacle\tlabel\nx, y\ta/one\tbrick\tyes\n\ttwo\t\tno\n",
        "a/one.npy, yes, brick\ntwo, no",
        "A title\nwhich,who\na/one.npy,yes,brick\ntwo,no",
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, text, encoding):
    expected = {"a/one.npy": ("yes", "brick"), "a/two.sigmf-meta": ("no", "")}
    assert read(tmp_path, text, encoding, listed_only=True) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("two,yes\nlost.npy,no", "line 2: 'lost.npy' is not among"),
        ("sep=,\ntwo,yes\none.npy,no", "line 3: 'one.npy' fits several"),
        ("two,yes\ntwo,no", "listed twice"),
        ("file,label\nlost,no", "lists none"),
    ],
)
def test_faults_name_their_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text, listed_only=True)


def test_a_manifest_may_list_other_files_but_needs_its_column(tmp_path):
    text = f"label,file\n1,lost.npy\n2,{tmp_path}/b/one.npy"
    assert read(tmp_path, text, root=tmp_path) == {"b/one.npy": ("2", "")}
    with pytest.raises(InputError, match="did you mean 'labels'"):
        read(tmp_path, "file,labels\ntwo,1")
    with pytest.raises(InputError, match="no header"):
        read(tmp_path, "two,1")


def test_paperwork_is_no_recording(tmp_path):
    for name in ("x.npy", "labels.csv", "Manifest.csv", "mine.csv", ".hidden.npy", "dump"):
        (tmp_path / name).touch()
    assert recordings_under(tmp_path, skip=[tmp_path / "mine.csv", None]) == [tmp_path / "x.npy"]
    assert tmp_path / "dump" in recordings_under(tmp_path, any_name=True)
