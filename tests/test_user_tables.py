import pytest

from harness_agent.errors import InputError
from harness_agent.user_tables import read_table

COLUMNS = {"pair": ["pair_id"], "choice": []}


def read(tmp_path, content, name="table.csv"):
    (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, COLUMNS)


@pytest.mark.parametrize(
    "text",
    [
        'pair,choice\nx,"a, b"\ny,é\n',
        "\ufeffPair ID;CHOICE\r\nx;a, b\r\ny;é",
        "sep=;\nRatings, first round\n\n;;\npair;choice;\n x ; a, b ;\n;;\ny;é;\n\n",
        "choice\tnote\tPairId\ra, b\t\tx\ré\tfine\ty\r",
        'pair,choice\nx, "a, b"\n\ufeffpair,choice\ny,é\n',
        '"A" title\n|pair|choice\n|x|a, b\n|y|é\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert [(row["pair"], row["choice"]) for row in read(tmp_path, text)] == [("x", "a, b"), ("y", "é")]


def test_rows_know_their_lines_and_keep_other_columns(tmp_path):
    rows = read(tmp_path, 'Title\n\npair,choice,My Note\nx,a,"two\nlines"\n\ny\n')
    assert [(row.line, row["choice"], row["my_note"]) for row in rows] == [(4, "a", "two\nlines"), (7, "", "")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("pair;verdict\nx;a\n", r"columns pair, choice \(the nearest row has pair, verdict"),
        ('pair,choice\nx,a\ny,"b\nz,a\n', "line 3: not valid CSV"),
        ("pair,choice\nx,a,b\n", "line 2: more cells"),
        ("pair,choice,Choice\nx,a,b\n", "line 2: two columns give choice"),
        ("pair,choice\nx,é\n".encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


def test_a_workbook_is_named_as_one(tmp_path):
    with pytest.raises(InputError, match="save the sheet as CSV"):
        read(tmp_path, b"PK", "table.XLSX")
