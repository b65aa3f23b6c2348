import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feint.data.annotations.id_lists import read_ids
from feint.data.annotations.ids import video_key
from feint.data.annotations.reader import group_by_clip, read_annotations
from feint.errors import InputError
from feint.records import Annotation, Clip

EXPECTED = [
    Annotation(Clip("007", 1.5, 62.0), 'a "big" dog, sitting'),
    Annotation(Clip("NA"), "un café\nservi"),
    Annotation(Clip("a.b"), "a cat"),
]
CLEAN = 'video,caption,start,end\n007,"a ""big"" dog, sitting",1.5,62\nNA,"un café\nservi",,\na.b,a cat,,\n'


def read(tmp_path, text, name="clips.csv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_annotations(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("a cat", "a\xa0cat"),
        "My video list, spring\n\n" + CLEAN + "\n,,,\n",
        CLEAN.replace("video,caption,start,end", " Video , CAPTION,Start (s),End Time"),
        CLEAN.replace("1.5,62", "0:00:01.5,1:02"),
        CLEAN.replace("a.b,a cat,,", "video,caption,start,end\na.b, a cat"),
        'sep=;\nvideo;caption;start;end\n007;"a ""big"" dog, sitting";1,5;62\nNA;"un café\nservi";;\n'
        "a.b;a cat;;",
        'video\tcaption\tstart\tend\n007\ta "big" dog, sitting\t1.5\t62\nNA\t"un café\nservi"\t\t\n'
        "a.b\ta cat\t\t",
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


@pytest.mark.parametrize("time", ["1,234.5", "1.234,5", "1 234,5", "1\u202f234.5", "1'234.5", "20:34.5"])
def test_thousands_marks_that_cannot_be_decimal_ones_are_read(tmp_path, time):
    assert read(tmp_path, f'video,caption,start\na,b,"{time}"\n')[0].clip.start == 1234.5


@pytest.mark.parametrize("layout", ["lines", "indented", "list"])
def test_json_in_any_layout_reads_like_the_table(tmp_path, layout):
    records = [
        {"Video": a.clip.video, "caption": a.caption, "start": a.clip.start, "end": a.clip.end}
        for a in EXPECTED
    ]
    text = "\n\n".join(json.dumps(record, indent=2 if layout == "indented" else None) for record in records)
    assert read(tmp_path, json.dumps(records) if layout == "list" else text, "clips.JSONL") == EXPECTED


@given(
    st.lists(
        st.text(st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="\xa0"), min_size=1)
        .map(str.strip)
        .filter(bool),
        min_size=1,
    ),
    st.sampled_from(",;\t"),
)
def test_any_caption_survives_a_spreadsheet(tmp_path_factory, captions, delimiter):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("video", "caption"), *enumerate(captions)])
    assert [annotation.caption for annotation in read_annotations(path)] == captions


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,words\na,b\n", r"clips.csv: there is no caption column.*--columns.caption words"),
        ("name,words\na,b\n", r"Found: name, words.*--columns.video name --columns.caption words"),
        ("video,caption\na,one, two\n", r"line 2: 3 cells under 2 columns"),
        ('video,caption\na,b\nc,"open\nd,e\n', r"line 3: .*Close every quote"),
        ("video,caption,start\na,b,soon\n", r"line 2: start is 'soon'"),
        ('video,caption,start\na,b,"1,234"\n', r"could mean 1234 or 1.234"),
        ("video,caption,start,end\na,b,5,2\n", r"line 2: the clip ends at 2 s"),
        ("video,caption,split\na,b,dog\n", r"split is 'dog'"),
        ("video,caption,caption\na,b,c\n", r"two columns are named caption"),
        ("video,caption\n,b\n", r"line 2: the video is empty"),
        ("video,caption\n", r"holds no captions"),
        ("video,caption\na,caf\xe9\n".encode("latin-1"), r"line 2: this is not UTF-8"),
        ('{"video": "a", "caption": "b"}\n{"video": \n', r"line 3, column 1: invalid JSON"),
        ('{"video": "a", "caption": ["b", true]}', r"caption must be text"),
        pytest.param('{"video": ' + "[" * 100_000, r"nested too deeply", id="nesting"),
        pytest.param(
            json.dumps({"video": "a", "caption": "x" * 100_001}), r"longer than 100,000", id="length"
        ),
    ],
)
def test_a_bad_file_gets_its_place_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_lists_and_questions(tmp_path):
    rows = [
        {"video": 1.10, "caption": "x", "captions": ["x", "y"]},
        {"video": "b.MP4", "caption": "z", "counterfactual": "w", "aspect": "Type"},
        {"video": "b", "caption": ""},
        {"video": "b", "caption": "v", "counterfactual": ["s", "t"]},
    ]
    annotations = read(tmp_path, "\n".join(map(json.dumps, rows)), "a.jsonl")
    first, second = group_by_clip(annotations)
    assert [annotation.caption for annotation in annotations] == ["x", "y", "z", "", "v"]
    assert (first.clip.video, first.captions, first.questions) == ("1.1", ("x", "y"), ())
    assert [(q.counterfactuals, q.aspect) for q in second.questions] == [(("w",), "Type"), (("s", "t"), "")]
    assert read(tmp_path, "video,captions\na,\"['x', 'y']\"\n")[1].caption == "y"


def test_feint6k_is_grouped_by_position(tmp_path):
    lines = [f"msrvttvideo/video1,question {q} option {n}" for q in range(2) for n in range(6)]
    first, second = read(tmp_path, "\n".join(["video_id,sentence", *lines]))
    assert first.caption == "question 0 option 0"
    assert second.counterfactuals == tuple(f"question 1 option {n}" for n in range(1, 6))
    assert video_key(first.clip.video) == "video1"
    with pytest.raises(InputError, match="line 8: a Feint6K question has 6 rows, but the last has 5"):
        read(tmp_path, "\n".join(["video_id,sentence", *lines[:-1]]), "feint6k_msrvtt.csv")


def test_a_contrast_set_puts_the_labelled_ending_first(tmp_path):
    text = "clip\tending0\tending1\tending2\tending3\tending4\tlabel\nv\ta\tb\tc\td\te\t2\n"
    assert read(tmp_path, text, "verbs.tsv") == [Annotation(Clip("v"), "c", ("a", "b", "d", "e"))]


@pytest.mark.parametrize(
    ("name", "clips", "captions"),
    [
        ("MSRVTT_JSFUSION_test.csv", 1000, 1000),
        ("msrvtt_videodatainfo.json", 200, 4000),
        ("vatex_en_5.json", 5, 50),
        ("vatex_validation_rebuilt.json", 200, 1000),
    ],
)
def test_benchmarks_read_as_published(shared, name, clips, captions):
    samples = group_by_clip(read_annotations(shared / "data/formats" / name))
    assert (len(samples), sum(len(sample.captions) for sample in samples)) == (clips, captions)
    assert not any(sample.questions or sample.clip.start for sample in samples)


def test_id_lists_with_and_without_a_header(shared):
    assert len(read_ids(shared / "data/formats/MSRVTT_train.9k.csv")) == 9000
    assert len(read_ids(shared / "data/formats/vatex_test_list.txt")) == 1500
