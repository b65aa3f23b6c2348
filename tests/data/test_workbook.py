from datetime import time, timedelta

import openpyxl
import pytest

from feint.data.annotations.id_lists import read_ids
from feint.data.annotations.reader import read_annotations
from feint.errors import InputError
from feint.records import Annotation, Clip
from feint.tools.segment.label_files import read_labels

HEADER = ["Video", "Caption", "Start", "End"]


def saved(path, **sheets):
    """A cell is a value, or a value and its number format. A title that starts with _ is hidden."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title[0] == "_" else "visible"
        for row, cells in enumerate(rows, start=1):
            for column, given in enumerate(cells, start=1):
                value, layout = given if isinstance(given, tuple) else (given, "General")
                sheet.cell(row, column, value).number_format = layout
    book.save(path)
    return path


def test_cells_are_read_as_they_are_shown(tmp_path):
    rows = [
        ["My clips"],
        [],
        HEADER,
        [(7, "000"), 'a "big" dog, sitting', 1.5, 62, "a remark beside the table"],
        [],
        [12, "un café\nservi", (time(0, 4), "h:mm"), (timedelta(hours=25, minutes=30), "[h]:mm")],
        ["NA", "a cat", (time(0, 0, 4, 500_000), "mm:ss.0"), (time(1, 0, 2), "h:mm:ss")],
        ["a.b", "a cat"],
    ]
    path = saved(tmp_path / "clips.XLSX", notes=[["Read me"]], clips=rows, _old=[HEADER, ["x", "y"]])
    assert read_annotations(path) == [
        Annotation(Clip("007", 1.5, 62), 'a "big" dog, sitting'),
        Annotation(Clip("12", 4, 25 * 60 + 30), "un café\nservi"),
        Annotation(Clip("NA", 4.5, 3602), "a cat"),
        Annotation(Clip("a.b"), "a cat"),
    ]
    assert read_ids(path) == {"007", "12", "NA", "a.b"}


def test_the_tools_read_workbooks_too(tmp_path):
    path = saved(tmp_path / "labels.xlsx", one=[["video", "start", "end", "label"], ["a", 0, 2, "stir"]])
    assert [(run.end, run.label) for run in read_labels(path)["a"].segments] == [(2, "stir")]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"a": [HEADER, [], ["v", "c", "soon"]]}, "clips.xlsx, sheet a, row 3: Start is 'soon'"),
        ({"a": [HEADER, ["v", "c"]], "b": [HEADER[:2], ["w", "d"]]}, "the sheets a and b both fit"),
        ({"a": [["name", "words"], ["v", "a cat"]]}, "no video and no caption column. Found: name, words"),
    ],
)
def test_a_bad_workbook_gets_its_place_and_cause(tmp_path, sheets, message):
    with pytest.raises(InputError, match=message):
        read_annotations(saved(tmp_path / "clips.xlsx", **sheets))


@pytest.mark.parametrize(
    ("name", "message"), [("a.xlsx", "cannot be read as a workbook"), ("a.ods", "as .xlsx")]
)
def test_other_files_say_how_to_save_them(tmp_path, name, message):
    (tmp_path / name).write_bytes(b"PK\x03\x04\xff")
    with pytest.raises(InputError, match=message):
        read_annotations(tmp_path / name)
