import csv

import numpy as np
import pytest

from volseg.errors import InputError, TooLargeError
from volseg.io.tables import read_table, write_table
from volseg.io.text import MAX_NESTING, read_json, read_text


def test_nesting_is_limited_but_brackets_in_strings_do_not_count(tmp_path):
    path = tmp_path / "a.json"
    path.write_text("[" * MAX_NESTING + '"\\"[[{{"' + "]" * MAX_NESTING)
    assert str(read_json(path)).count("[") == MAX_NESTING + 2
    path.write_text("[" * 10**6)
    with pytest.raises(TooLargeError, match="nested"):
        read_json(path)


def test_size_and_encoding_are_named(tmp_path):
    (path := tmp_path / "a.csv").write_text("größe", encoding="cp1252")
    with pytest.raises(InputError, match="UTF-8"):
        read_text(path)
    with pytest.raises(TooLargeError, match="limit"):
        read_text(path, max_bytes=3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,5,2\n", "line 2 has more cells"),
        ('a,b\n"1,234",2\n', "decimals or thousands"),
        ("a;b\n\nx;2\n", 'line 3: a is "x"'),
        ("a,b,A\n1,2,3\n", "two columns"),
        ("1,2\n", "no header row"),
        ('a,b\n1,"2\n3,4\n', "quotation"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        [row.number("a") for row in read_table(tmp_path / "a.csv", ["a", "b"])]


def test_no_cell_can_become_a_formula(tmp_path):
    hostile = ["=1+1", "+x", "-x", "@SUM(A1)", " =1", "\t=1", "\r=1"]
    rows = [{"name": name, "=ml": np.float64(-2.5)} for name in [*hostile, 'größe", =1']]
    write_table(tmp_path / "a.csv", rows)
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as stream:
        header, *cells = csv.reader(stream)
    assert header == ["name", "'=ml"]
    assert cells == [[f"'{name}", "-2.5"] for name in hostile] + [['größe", =1', "-2.5"]]
