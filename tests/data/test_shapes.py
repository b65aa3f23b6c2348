"""The general shapes that annotations come in, and what feint says about them."""

import json

import numpy as np
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from feint.data.annotations.cells import parsed_list
from feint.data.annotations.id_lists import read_ids
from feint.data.annotations.reader import read, read_annotations
from feint.errors import InputError
from tests.data.reading import advice, settings, spans, written

TIMED = [("yard", 3, 6, "a goat jumps"), ("yard", 21, 27.5, "a hen pecks")]
STARTS, ENDS, CAPTIONS = [3, 21], [6, 27.5], ["a goat jumps", "a hen pecks"]
PAIRS = [[3, 6], [21, 27.5]]
EVENTS = [{"start": s, "end": e, "text": text} for _, s, e, text in TIMED]
RECORDS = [{"video": "yard"} | event for event in EVENTS]
COLUMNS = {"video": ["yard"] * 2, "start": STARTS, "end": ENDS, "caption": CAPTIONS}
SRT = "1\n00:00:03,000 --> 00:00:06,000\n<i>a goat</i>\njumps\n\n"
SRT += "2\n00:00:21,000 --> 00:00:27,500\na hen pecks\n"
VTT = "WEBVTT\n\nNOTE mine\n\nfirst\n00:03.000 --> 00:06.000 line:0\n \n<v Ann>a goat jumps\n\n"
VTT += "00:00:21.000 --> 00:00:27.500\na hen&nbsp;pecks\n"


@pytest.mark.parametrize(
    "document",
    [
        {"yard": {"start": STARTS, "end": ENDS, "text": CAPTIONS}},
        {"yard": EVENTS},
        {"version": "1", "database": {"yard": {"start": 0, "end": 30, "annotations": EVENTS}}},
        {"version": "1", "whatever": RECORDS},
        {"data": RECORDS},
        {"video": "yard", "caption": "A day in the yard.", "events": EVENTS},
        [{"video": "yard", "caption": "A day in the yard.", "spans": PAIRS, "sentences": CAPTIONS}],
        [{"video": {"path": v}, "segment": {"start": s, "end": e}, "caption": c} for v, s, e, c in TIMED],
        COLUMNS,
        {name: dict(enumerate(cells)) for name, cells in COLUMNS.items()},
        f'video,times,caption\nyard,"{np.array(PAIRS)}","{np.array(CAPTIONS)}"\n',
        f'video,from,to,text\nyard,"{STARTS}","{ENDS}","{CAPTIONS}"\n',
        "video,times,captions\nyard,3-6;21-27.5,a goat jumps;a hen pecks\n",
    ],
)
def test_every_shape_gives_the_same_clips(tmp_path, document):
    assert spans(written(tmp_path, document)) == TIMED


@pytest.mark.parametrize(("name", "text"), [("yard.SRT", SRT), ("yard.en-GB.vtt", VTT)])
def test_subtitles_are_about_the_video_of_their_name(tmp_path, name, text):
    assert spans(written(tmp_path, text.replace("\n", "\r\n"), name)) == TIMED
    with pytest.raises(InputError, match="1 of 2 rows cannot be read"):
        spans(written(tmp_path, text.replace("00:00:27", "soon").replace("> soon", "> 9x"), name))


def test_lines_of_an_id_and_a_caption_need_no_header(tmp_path):
    assert spans(written(tmp_path, "yard 3 6##a goat jumps\nyard 21.0 27.5 a hen pecks\n", "a.txt")) == TIMED
    assert spans(written(tmp_path, "# All\n\n-a_5_15 up, up\n", "a.txt")) == [
        ("-a_5_15", None, None, "up, up")
    ]
    with pytest.raises(InputError, match="no video"):
        spans(written(tmp_path, "a goat jumps\n2 hens peck\n", "a.txt"))


def test_parquet_is_read_without_its_embedded_videos(tmp_path):
    videos = [{"bytes": b"\xff" * 9, "path": "yard"}]
    nested = {"video": videos, "timestamps": [PAIRS], "sentences": [CAPTIONS]}
    for columns in (COLUMNS, nested):
        parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
        assert spans(tmp_path / "a.parquet") == TIMED
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        spans(written(tmp_path, "video,caption", "b.parquet"))


@given(st.lists(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")), max_size=8))
def test_a_list_in_a_cell_is_read_however_it_was_written(texts):
    assert parsed_list(json.dumps(texts)) == parsed_list(str(texts)) == texts
    assert parsed_list(str(np.array(texts, object))) == texts


def test_a_six_way_question_that_pandas_wrote_stays_six_way(tmp_path):
    (question,) = read_annotations(written(tmp_path, "video,caption,counterfactual\nv,x,['a' 'b' 'c']\n"))
    assert question.counterfactuals == ("a", "b", "c")


def test_numbered_captions_and_paraphrases_are_captions_too(tmp_path):
    path = written(
        tmp_path, "video,caption,caption_2,paraphrase,neg_caption,origin\nv,a,b,c,,\nw,d,,e,f,written\n"
    )
    *plain, question = read_annotations(path)
    assert [annotation.caption for annotation in plain] == ["a", "b", "c"]
    assert (question.paraphrases, question.counterfactuals, question.origins) == (
        ("e",),
        ("f",),
        ("written",),
    )


def test_half_an_emoji_becomes_a_character_that_can_be_encoded(tmp_path):
    path = written(tmp_path, [{"video": "v", "caption": "a cat 😀 \ud83d", "counterfactual": "['\\ud83d']"}])
    (row,) = read_annotations(path)
    assert (row.caption, row.counterfactuals) == ("a cat 😀 \ufffd", ("\ufffd",))


@pytest.mark.parametrize(
    "text",
    [
        "Spring\n\nAufnahme;Was passiert;start;end\nyard;a goat jumps;3;6\nyard;a hen pecks;21;27,5\n",
        "video,text,description,start,end\nyard,a goat jumps,x,3,6\nyard,a hen pecks,y,21,27.5\n",
        "video,category,what we see,start,end\nyard,farm,a goat jumps,3,6\nyard,farm,a hen pecks,21,27.5\n",
        {"yard": [row[1:] for row in TIMED]},
        "yard\t3\t6\ta goat jumps\nyard\t21\t27.5\ta hen pecks\n",
        "video,caption,start,end,split,split\nyard,a goat jumps,3,6,test,train\nyard,a hen pecks,21,27.5,,\n",
    ],
)
def test_a_refusals_options_read_the_table(tmp_path, text):
    path, options = written(tmp_path, text), ""
    with pytest.raises(InputError):
        spans(path)
    for _ in range(3):
        try:
            assert spans(path, options) == TIMED
            return
        except InputError as error:
            options += " " + advice(error)[0]
    pytest.fail(options)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("video,caption\na,b\n", "--columns.caption captoin", "no column captoin.*Did you mean caption"),
        ("video,caption\na,b\n", "--format msr-vt", "Did you mean msrvtt"),
        ("video,caption\na,b\n", "--format didemo", "is not DiDeMo"),
        ("video,caption,label\na,b,1\na,c,0\n", "", "label could mark some captions as false"),
        ("video,label\na,3\n", "", "the classes are numbers"),
        ("video,caption\na,b\nvideo,caption,start,end\nc,d,1,2\n", "", "line 3: .* header of a second table"),
        ("video,caption\na,b\ncaption,video\nd,c\n", "", "line 3: .* header of a second table"),
        ("rec,words\na,b\nc,d\nvideo,caption\ne,f\n", "", "line 4: .* header of a second table"),
        ('{"a": ["x"], "a": ["y"]}', "", "has the key 'a' twice"),
        (
            {
                "v": {"timestamps": PAIRS, "sentences": ["a"] * 3},
                "w": {"timestamps": PAIRS, "sentences": CAPTIONS},
            },
            "",
            "key v: sentences has 3 entries for 2 pairs",
        ),
        (
            {"v": {"timestamps": PAIRS, "sentences": ["a"] * 3}},
            "",
            "key v: sentences has 3 entries for 2 pairs",
        ),
        ({"v": {"timestamps": PAIRS, "sentences": ["a"]}}, "", "key v: sentences has 1 entries for 2 pairs"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        spans(written(tmp_path, content), options)


def test_a_few_bad_rows_are_left_out_and_listed_together(tmp_path, capsys):
    rows = [f"v{n},a goat jumps,{n},{n + 1},x" for n in range(100)]
    rows[10], rows[38] = 'v10,"a stray quote,10,11,x', 'v38,a 5",38,39,x'
    rows[50], rows[60], rows[70] = "v50,one, two,1,2,x", "v60,a goat,9,3,x", ",a goat,1,2,x"
    path = written(tmp_path, "\n".join(["File,Sentence,From,To,Camera", *rows]))
    assert len(read(path).annotations) == 96
    line, *listed = capsys.readouterr().err.splitlines()
    assert line == (
        f"{path}: a table; read File as video, From as start, To as end, Sentence as caption; "
        "ignored Camera; 100 rows, 96 clips, 96 captions; 4 rows left out:"
    )
    assert [entry.split(": ")[0].split()[-1] for entry in listed] == ["12", "52", "62", "72"]
    with pytest.raises(InputError, match=r"(?s)4 of 100 rows .* at most 3% .*the 28 rows below.*line 72"):
        read(path, max_bad_share=0.03)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("a\nb\nclip\nc\n", {"a", "b", "clip", "c"}),
        ("My test videos\n\nVideo ID\na.mp4\nb\n", {"a", "b"}),
        ('["v_a", "v_b"]', {"v_a", "v_b"}),
        ('{"a": {"start": 1}}', {"a"}),
        ("[take 1] a\nb", {"[take 1] a", "b"}),
        ("n,rec\n1,a\n", {"a"}),
    ],
)
def test_lists_of_ids(tmp_path, text, ids):
    assert read_ids(written(tmp_path, text, "ids.txt"), settings("--columns.video rec")) == ids


@pytest.mark.parametrize(
    "files",
    [
        {"test/yard.en.vtt": VTT, "test/yard.de.vtt": "WEBVTT", "test/yard.txt": "all day"},
        {"test/yard.txt": "3.0\t6.0\ta goat jumps\n21\t27.5\ta hen pecks\n"},
        {"test/metadata.jsonl": "\n".join(json.dumps({"file_name": "yard.mp4"} | event) for event in EVENTS)},
    ],
)
def test_a_folder_may_hold_its_own_captions(tmp_path, files):
    for name, text in (files | {"test/yard.mp4": ""}).items():
        written(tmp_path, text, name)
    assert spans(tmp_path) == [("test/yard.mp4", *rest) for _, *rest in TIMED]
    assert {annotation.split for annotation in read_annotations(tmp_path)} == {"test"}


def test_each_line_of_a_text_file_is_a_caption_of_its_video(tmp_path):
    for name, text in {"a.mp4": "", "a.txt": "2 goats jump\n\nthey land\n", "b.mp4": ""}.items():
        written(tmp_path, text, name)
    assert [span[::3] for span in spans(tmp_path)] == [
        ("a.mp4", "2 goats jump"),
        ("a.mp4", "they land"),
        ("b.mp4", ""),
    ]
