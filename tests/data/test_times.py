"""A table's times are read rightly, or it is refused with the options that read them."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feint.config.recipe import load_recipe
from feint.data.annotations.reader import read_annotations
from feint.errors import InputError
from tests.data.reading import advice, spans, written

TIMED = [("yard", 3, 6, "a goat jumps"), ("yard", 21, 27, "a hen pecks")]
WHOLE = [("yard", None, None, caption) for *_, caption in TIMED]


def table(tmp_path, header, first, second):
    return written(
        tmp_path, f"video,caption,{header}\nyard,a goat jumps,{first}\nyard,a hen pecks,{second}\n"
    )


@pytest.mark.parametrize(
    "columns",
    [
        *((names, "3,6", "21,27") for names in ["StartTime,EndTime", "from,to", "In,Out", "begin,end"]),
        *(
            (names, "3,6", "21,27")
            for names in ["start,finish", "onset,offset", "t_start,t_end", "tstart,tend"]
        ),
        ("Start time in seconds,End time in seconds", "3,6", "21,27"),
        ("end,start", "6,3", "27,21"),
        ("start,duration", "3,3", "21,6"),
        ("start,end,duration", "3,6,30", "21,27,30"),
        ("start (min),end (min)", "0.05,0.1", "0.35,0.45"),
        ("start (min),end (min)", "0:03,0:06", "0:21,0:27"),
        ("start (mm:ss),end (mm:ss)", "0:03,0:06", "0:21,0:27"),
        *((n, "3000,6000", "21000,27000") for n in ["start [ms],end [ms]", "startMs,endMs", "startms,endms"]),
        ("Begin Time - msec,End Time - msec", "3000,6000", "21000,27000"),
        ("Begin Time - hh:mm:ss.ms,Begin Time - ss.msec,End Time - ss.msec", "0:0:3.0,3,6", "0:0:21.0,21,27"),
        ("start_frame,end_frame,fps", "75,150,25", "630,810,30"),
        ("start_frame,stop_frame,start_sec,stop_sec", "75,150,3,6", "525,675,21,27"),
        ("start,end,fps", "00:00:03:00,00:00:06:00,25", "00:00:21:00,00:00:27:00,25"),
        ("start_us,end_us", '"3,000,000",6.000.000', "21000000,27000000"),
        ("start,end", "3000 ms,0.1 min", "PT21S,0m27s"),
        ("start,end", "0 days 00:00:03,0 days 00:00:06", "0 days 00:00:21,0 days 00:00:27"),
        *(
            ("timestamp", form.format(3, 6), form.format(21, 27))
            for form in ["{}-{}", "0:{:02} – 0:{:02}", '"[{}, {}]"', '"({}, {})"', "[{}. {}.]", "{}s to {}s"]
        ),
        ("segment", '"[np.float64(3.0), np.float64(6.0)]"', '"[array([21., 27.])]"'),
        ("time (ms)", "3000-6000", "21000-27000"),
        ("relevant_windows", '"[[3, 6]]"', '"[[21, 27]]"'),
    ],
)
def test_times_under_a_name_that_says_so_are_read(tmp_path, columns):
    assert spans(table(tmp_path, *columns)) == TIMED


@pytest.mark.parametrize(
    "columns",
    [
        *(
            (names, "3,6", "21,27")
            for names in ["Anfang,Ende", "t0,t1", "a,b", "開始,終了", "s,e", "id1,id2"]
        ),
        ("Ende,Anfang", "6,3", "27,21"),
        ("n0,n1", "3,6", "21,27"),
        ("start %,end %", "3000,6000", "21000,27000"),
        ("start,bis", "3,6", "21,27"),
        ("von,end", "3,6", "21,27"),
        ("start,Dauer", "3,3", "21,6"),
        ("offset,duration", "3,3", "21,6"),
        ("score,x,y", "0.9,3,6", "0.1,21,27"),
        ("source_start,source_end", "3,6", "21,27"),
        ("where", "3-6", "21-27"),
        ("start_frame,end_frame", "90,180", "630,810"),
        ("start (frame),end (frame)", "90,180", "630,810"),
        ("start,end,fps", "90,180,30", "630,810,30"),
        ("first_frame,last_frame", "90,180", "630,810"),
        ("start,end", "00:00:03:00,00:00:06:00", "00:00:21:00,00:00:27:00"),
        ("start (ms),end", "3000,6000", "21000,27000"),
        ("start (ticks),end (ticks)", "3000,6000", "21000,27000"),
        ("start,end,unit", "3000,6000,ms", "21000,27000,ms"),
        ("start,end,segment", "0,30,3-6", "0,30,21-27"),
        ("start,duration,bis", "3,30,6", "21,30,27"),
    ],
)
def test_other_times_are_refused_with_the_options_that_read_them(tmp_path, columns):
    path, options = table(tmp_path, *columns), ""
    with pytest.raises(InputError):
        spans(path)
    for _ in range(3):
        try:
            assert spans(path, options) == TIMED
            return
        except InputError as error:
            options += " " + advice(error)["whole video" in str(error)]
    pytest.fail(options)


@pytest.mark.parametrize(
    "columns",
    [
        ("timestamp", "3", "21"),
        ("time", "0'03", "0'21"),
        ("where", "{'start': 3}", "{'start': 21}"),
        ("x", "3.5", "21"),
        ("start", "3", "21"),
        ("a,b,c", "3,6,1", "21,27,0.5"),
    ],
)
def test_numbers_that_are_no_times_can_be_ignored(tmp_path, columns):
    path = table(tmp_path, *columns)
    with pytest.raises(InputError) as refusal:
        spans(path)
    assert spans(path, advice(refusal.value)[-1]) == WHOLE


@pytest.mark.parametrize(
    "columns",
    [
        ("caption_id,worker_id,score", "17,135621,0.3", "912,435773,0.8"),
        (",id", "0,1", "1,2"),
        ("take", "1", "2"),
        ("fps,duration,width,height", "30,62.5,480,640", "30,62.5,480,640"),
        ("length,resolution", '1:02,"[480, 640]"', '1:02,"[480, 640]"'),
        ("from,to", "Ann,Bob", "Bob,Ann"),
        ("start,end", ",", ","),
        ("created_at,timestamp", "1700000000,2024-01-02 10:00:00", "1700000060,2024-01-02 10:01:00"),
    ],
)
def test_ids_scores_and_figures_about_the_whole_video_stop_nothing(tmp_path, columns):
    assert spans(table(tmp_path, *columns)) == WHOLE


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (("timestamp", "3-soon", "21-27"), "line 2: timestamp is '3-soon'"),
        (("timestamp", '"[null, 6]"', "21-27"), "line 2: timestamp is"),
        (("start,duration", ",3", "21,6"), "line 2: the clip has a length but no start"),
        (("start,end", "min,min", "1,2"), "--columns.unit min"),
    ],
)
def test_a_damaged_time_never_becomes_the_whole_video(tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        spans(table(tmp_path, *columns))


def test_a_score_below_an_id_in_every_row_is_no_pair_of_times(tmp_path):
    draw = random.Random(0)
    rows = "".join(f"v{n // 10},x,{draw.random()},{draw.randrange(200)}\n" for n in range(1000))
    assert len(spans(written(tmp_path, f"video,caption,score,worker_id\n{rows}"))) == 1000


def test_times_are_noticed_where_each_video_has_one_row(tmp_path):
    path = written(tmp_path, "video,caption,von,bis\na,x,3,6\nb,y,21,27\n")
    with pytest.raises(InputError, match=r"--columns.start von --columns.end bis"):
        spans(path)


NAME = st.text("abcxyz_ ", min_size=1, max_size=6).filter(lambda name: name.strip(" _"))


@given(
    st.lists(NAME, min_size=2, max_size=2, unique_by=lambda name: name.replace(" ", "").replace("_", "")),
    st.lists(st.tuples(st.integers(0, 900), st.integers(1, 90)), min_size=2, unique_by=lambda span: span[0]),
    st.booleans(),
)
def test_a_videos_clips_never_become_the_whole_video(tmp_path_factory, names, clips, with_end):
    rows = "".join(f"v,words,{start / 2},{start / 2 * with_end + length}\n" for start, length in clips)
    with pytest.raises(InputError, match="could hold the clips' times"):
        spans(written(tmp_path_factory.getbasetemp(), f"video,caption,{','.join(names)}\n{rows}"))


def test_clips_of_one_length_need_only_a_start(tmp_path):
    path = table(tmp_path, "start", "3", "21")
    assert [span[1:3] for span in spans(path, "--columns.duration 10")] == [(3, 13), (21, 31)]
    assert [span[1:3] for span in spans(path, "--columns.start start")] == [(3, None), (21, None)]


def test_a_test_set_takes_the_recipes_column_names_but_never_its_unit(tmp_path):
    train = written(tmp_path, "video,words,start,end\nyard,a goat jumps,3000,6000\n")
    test = written(tmp_path, "video,words,start,end\nyard,a hen pecks,21,27\n", "test.csv")
    options = {"out": "run", "data.annotations": str(train), "data.videos": ".", "data.test.mine": str(test)}
    options |= {"data.columns.caption": "words", "data.columns.unit": "ms"}
    data = load_recipe("xclip-cpu", options).data
    assert read_annotations(train, data)[0].clip.end == 6
    with pytest.raises(InputError, match=r"--data.test_columns.mine.unit ms"):
        read_annotations(test, data)
    data = load_recipe("xclip-cpu", options | {"data.test_columns.mine.unit": "s"}).data
    assert [(a.caption, a.clip.end) for a in read_annotations(test, data)] == [("a hen pecks", 27)]
