import io
import json
import subprocess
import sys
from functools import partial

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import feint
from feint.data.clips import FolderClips
from feint.data.video import decoding, workers
from feint.data.video.decoder import decode_spans
from feint.data.video.decoding import decode, decode_clips, duration_seconds
from feint.data.video.lookup import VideoFolder
from feint.errors import InputError
from feint.records import Clip, LooseEnd, Sample, Unreadable
from tests.data.painted import hang_on_one_and_crash_on_two, numbers, write_numbered
from tests.tiny import tiny_folder

STEADY = np.arange(100) * 40
UNEVEN = np.concatenate([np.arange(60) * 20, 1200 + np.arange(40) * 70])
B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:scenecut=0"}
OPEN_GOP = {"x264-params": "bframes=3:b-adapt=0:scenecut=0:open-gop=1"}


@pytest.fixture(
    scope="module",
    params=[
        ("a.mp4", STEADY, "libx264", B_FRAMES),
        ("open.mp4", STEADY, "libx264", OPEN_GOP),
        ("uneven.mp4", UNEVEN, "libx264", B_FRAMES),
        ("late.mkv", UNEVEN + 5000, "libx264", B_FRAMES),
        ("hevc.mov", STEADY, "libx265", {"x265-params": "log-level=none:keyint=12:min-keyint=12"}),
        ("a.webm", UNEVEN, "libvpx-vp9", {"deadline": "realtime"}),
        ("a.avi", STEADY, "mpeg4", {"bf": "2"}),
        ("h264.avi", STEADY, "libx264", B_FRAMES),
        ("a.ts", STEADY, "libx264", B_FRAMES),
        ("a.mpg", STEADY, "mpeg2video", {"bf": "2"}),
    ],
    ids=lambda case: case[0],
)
def numbered(request, tmp_path_factory):
    name, times, codec, options = request.param
    return write_numbered(tmp_path_factory.mktemp("numbered") / name, times, codec, options), (
        times - times[0]
    ) / 1000


@given(count=st.integers(1, 40), start=st.integers(0, 300), length=st.integers(10, 380))
def test_each_frame_is_the_one_on_show_at_its_time(numbered, count, start, length):
    path, seconds = numbered
    start, end = start / 100 + 0.0003, min(start + length, 390) / 100 + 0.0003
    times = start + (np.arange(count) + 0.5) * (end - start) / count
    on_show = np.maximum(np.searchsorted(seconds, times + 1e-6) - 1, np.searchsorted(seconds, start))
    assert numbers(decode(path, Clip("a", start, end), count)) == on_show.tolist()


def test_every_frame_can_be_reached(numbered):
    assert set(numbers(decode(numbered[0], Clip("a"), 400))) == set(range(100))


def test_awkward_files_come_out_as_a_player_shows_them(shared):
    for name, expected in json.loads((shared / "data/codecs/expected.json").read_text()).items():
        path = shared / "data/codecs" / name
        assert feint.read_frames(path, 3).shape == (3, 3, expected["height"], expected["width"]), name
        one_frame = expected["duration"] / expected["frames"]
        assert duration_seconds(path) == pytest.approx(expected["duration"], abs=one_frame), name


def test_rotation_turns_the_way_that_the_flag_says(shared):
    path = shared / "data/codecs/nasa_13013_rotated.mp4"
    with av.open(path) as container:
        stored = next(container.decode(video=0)).to_ndarray(format="rgb24")
    anticlockwise = stored.transpose(1, 0, 2)[::-1]
    assert np.abs(decode(path, Clip("a"), 17)[0].astype(int) - anticlockwise).mean() < 2


def test_clips_of_one_file_share_a_pass_and_keep_their_order(tmp_path):
    path = write_numbered(tmp_path / "a.mp4", STEADY)
    clips = [Clip("a", 3, 4), Clip("a", 0, 2), Clip("a", 9, 10), Clip("a", 1, 3.5)]
    late, early, outside, middle = decode_clips([(path, clip) for clip in clips], 2)
    assert [numbers(late), numbers(early), numbers(middle)] == [[81, 93], [12, 37], [40, 71]]
    assert outside == Unreadable("the clip starts at 9 s, but the video is only 4.00 s long")


def test_a_vatex_id_trims_a_full_download_but_not_a_cut_clip(tmp_path):
    write_numbered(tmp_path / "-bc_efghijk.mp4", STEADY)
    write_numbered(tmp_path / "abcdefghijk_000002_000003.mp4", STEADY)
    for video, middle in [("-bc_efghijk_000002_000003", 62), ("abcdefghijk_000002_000003", 50)]:
        assert numbers(decode(VideoFolder(tmp_path).find(video), Clip(video), 1)) == [middle]


def test_two_cuts_of_one_download_are_not_cached_as_one(tmp_path):
    write_numbered(tmp_path / "abcdefghijk.mp4", STEADY)
    ids = ["abcdefghijk_000000_000001", "abcdefghijk_000002_000003", "abcdefghijk"]
    clips = FolderClips([Sample(Clip(video), ()) for video in ids], tmp_path)
    assert [numbers(frames) for frames in clips.frames(range(3), 1)] == [[12], [62], [50]]
    assert len({str(clips.content(index, 1)) for index in range(3)}) == 3


def test_damaged_files_say_why(tmp_path):
    whole = write_numbered(tmp_path / "a.mp4", STEADY).read_bytes()
    (tmp_path / "cut.mp4").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.mp4").write_text("not a video")
    for name in ("cut.mp4", "text.mp4", "absent.mp4"):
        with pytest.raises(InputError, match=f"Cannot read .*{name}: .+"):
            feint.read_frames(tmp_path / name, 4)


def test_a_hang_or_a_crash_costs_one_clip(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "DEADLINE_SECONDS", 5)
    clips = [(write_numbered(tmp_path / f"{n}.mp4", STEADY[: 2 * n + 1]), Clip("a")) for n in (1, 2, 3)]
    hung, crashed, fine = decoding.decode_packed(clips, 1, None, hang_on_one_and_crash_on_two)
    assert (hung.reason, crashed.reason) == ("decoding did not finish in time", "the decoder crashed")
    assert fine == [3]


def test_the_callers_process_never_opens_a_video(tmp_path, monkeypatch, cli):
    """So a crash in FFmpeg cannot take it down."""
    path = write_numbered(tmp_path / "videos/a.mp4", STEADY)
    model = tiny_folder(tmp_path / "model")
    monkeypatch.setattr(av, "open", lambda *_, **__: pytest.fail("opened without a deadline"))
    assert numbers(feint.read_frames(path, 2).permute(0, 2, 3, 1)) == [25, 75]
    assert feint.load(model).encode_video([path, path]).shape == (2, 16)
    for command in (
        ["embed", model, path.parent, "--out", tmp_path / "index"],
        ["rank", model, path, "a ball rises"],
        ["diff", path, path, "--action", "counting", "--statement", "it is faster"],
    ):
        assert cli(*command).status == 0


def test_a_dataloaders_workers_read_frames(tmp_path):
    path = write_numbered(tmp_path / "a.mp4", STEADY)
    loader = torch.utils.data.DataLoader(
        [path, path], None, num_workers=1, collate_fn=partial(feint.read_frames, count=2)
    )
    assert [numbers(frames.permute(0, 2, 3, 1)) for frames in loader] == [[25, 75]] * 2


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("open.mp4", "libx264", OPEN_GOP),
        ("a.mkv", "libx264", B_FRAMES),
        ("a.webm", "libvpx-vp9", {"deadline": "realtime"}),
        ("a.ts", "libx264", B_FRAMES),
        ("a.mpg", "mpeg2video", {"bf": "2"}),
        ("a.avi", "mpeg4", {"bf": "2"}),
    ],
)
def test_passes_through_a_long_video_are_exact_in_any_order(tmp_path, name, codec, options):
    spacing = 40 if name.endswith(("avi", "mpg")) else 200
    path = write_numbered(tmp_path / name, np.arange(1000) * spacing, codec, options)
    firsts = np.random.default_rng(0).integers(990, size=20).tolist()
    for first in [*firsts, *sorted(firsts), 994]:
        clip = Clip("a", first * spacing / 1000, (first + 5) * spacing / 1000)
        ((_, frames),) = decode_spans(path, [clip], 5, None)
        assert numbers(frames) == list(range(first, first + 5))


@pytest.mark.parametrize("name", ["a.mov", "a.avi"])
def test_a_long_video_is_not_read_from_its_start_for_every_pass(tmp_path, monkeypatch, name):
    path = write_numbered(
        tmp_path / name, np.arange(1000) * (40 if name == "a.avi" else 1000), "mjpeg", {"strict": "-1"}
    )
    seconds, read, opened = duration_seconds(path), [], av.open

    class Counted(io.FileIO):
        def read(self, size):
            read.append(len(data := super().read(size)))
            return data

    monkeypatch.setattr(av, "open", lambda name, **options: opened(Counted(name), buffer_size=512, **options))
    for start in np.arange(50) * seconds / 50:
        assert len(list(decode_spans(path, [Clip("a", start, start + seconds / 50)], 2, None))) == 1
    assert sum(read) < 8 * path.stat().st_size  # from the start each time, it would be fifty


def test_a_cut_file_loses_the_same_clips_whichever_comes_first(tmp_path):
    whole = write_numbered(tmp_path / "whole.mp4", np.arange(1000) * 40)
    with (
        av.open(whole) as source,
        av.open(tmp_path / "a.mp4", "w", options={"movflags": "faststart"}) as copy,
    ):
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            packet.stream = stream
            copy.mux([packet] if packet.size else [])
    (tmp_path / "a.mp4").write_bytes((tmp_path / "a.mp4").read_bytes()[: whole.stat().st_size * 2 // 3])
    for _ in range(2):
        early, late = (
            next(decode_spans(tmp_path / "a.mp4", [clip], 1, None))[1]
            for clip in (Clip("a", 0, 2), Clip("a", 30, 32))
        )
        assert numbers(early) == [25] and "cut short" in late.reason


def test_a_script_and_its_child_processes_decode_and_exit(tmp_path):
    script = """
import multiprocessing, pathlib, sys
from feint.data.video.decoding import decode_clips
from feint.records import Clip
def work():
    print(next(decode_clips([(pathlib.Path(sys.argv[1]), Clip("a"))], 2)).shape, flush=True)
child = multiprocessing.get_context("fork").Process(target=work)
child.start()
child.join()
work()
"""
    (tmp_path / "script.py").write_text(script)
    command = [sys.executable, tmp_path / "script.py", write_numbered(tmp_path / "a.mp4", STEADY)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "(2, 32, 160, 3)\n" * 2, "")


def test_ids_find_their_files_however_they_are_written(tmp_path):
    for name in ("007.MOV", "a.b.mp4", "trip/cafe\u0301 1.mp4", "x/same.mp4", "y/same.mp4", "video7.mp4"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    find = VideoFolder(tmp_path).find
    assert find("007") == find("007.mov") == tmp_path / "007.MOV"
    assert find("a.b") == tmp_path / "a.b.mp4"
    assert find("caf\u00e9 1") == find("trip\\caf\u00e9 1.mp4") == tmp_path / "trip/cafe\u0301 1.mp4"
    assert find("msrvttvideo/video7") == tmp_path / "video7.mp4"
    assert find("7") is None
    with pytest.raises(InputError, match="fits both"):
        find("same")


def remuxed(path, out, **options):
    with av.open(path) as source, av.open(out, "w", options=options) as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            packet.stream = stream
            copy.mux([packet] if packet.size else [])
    return out


@pytest.mark.parametrize(
    ("suffix", "codec"),
    sorted(
        {
            "mp4": "libx264",
            "mkv": "libx264",
            "webm": "libvpx",
            "avi": "mjpeg",
            "flv": "flv",
            "wmv": "wmv2",
        }.items()
        | {"ts": "libx264", "m2ts": "libx264", "ogv": "libvpx", "mpg": "mpeg2video"}.items()
    ),
)
def test_a_cut_file_is_no_whole_clip_in_any_container(tmp_path, suffix, codec):
    path = write_numbered(tmp_path / f"a.{suffix}", np.arange(500) * 40, codec, {"strict": "-1"})
    if suffix == "mp4":
        path = remuxed(path, tmp_path / "first.mp4", movflags="faststart")
    assert numbers(next(decode_spans(path, [Clip("a")], 1, None))[1]) == [250]
    for share in (0.251, 0.801):
        (cut := tmp_path / f"{share}.{suffix}").write_bytes(
            path.read_bytes()[: int(share * path.stat().st_size)]
        )
        assert "cut short" in next(decode_spans(cut, [Clip("a")], 1, None))[1].reason


@pytest.mark.parametrize("options", [{}, {"live": "1"}])
def test_sound_that_outlasts_the_frames_is_no_cut(tmp_path, options):
    frames = write_numbered(tmp_path / "frames.mkv", np.arange(25) * 40)
    with av.open(frames) as source, av.open(tmp_path / "a.mkv", "w", options=options) as out:
        video, sound = (
            out.add_stream_from_template(source.streams.video[0]),
            out.add_stream("pcm_s16le", 8000),
        )
        for packet in source.demux(video=0):
            packet.stream = video
            out.mux([packet] if packet.size else [])
        for second in range(4):
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = 8000, 8000 * second
            out.mux(sound.encode(silence))
    assert numbers(next(decode_spans(tmp_path / "a.mkv", [Clip("a")], 1, None))[1]) == [12]


def test_a_frame_over_the_limit_is_not_decoded_whatever_the_header_says(tmp_path):
    path = write_numbered(tmp_path / "a.avi", np.arange(50) * 40, "mjpeg", {"strict": "-1"})
    with av.open(path) as source, av.open(tmp_path / "b.avi", "w") as out:
        stream = out.add_stream_from_template(source.streams.video[0])
        large = io.BytesIO()
        Image.new("L", (8200, 8200)).save(large, "JPEG")
        for number, packet in enumerate(packet for packet in source.demux(video=0) if packet.size):
            new = av.Packet(large.getvalue() if number else bytes(packet))
            new.stream, new.time_base, new.pts, new.dts = stream, packet.time_base, number, number
            new.is_keyframe = True
            out.mux([new] if number < 3 else [])
    assert isinstance(next(decode_spans(tmp_path / "b.avi", [Clip("b")], 1, 32))[1], Unreadable)
    with pytest.raises(InputError, match="the limit is 100,000"):
        decode(path, Clip("a"), 100_000_000)


def test_downloads_are_found_by_the_id_in_their_title(tmp_path):
    path = write_numbered(tmp_path / "Goats [HD] v1.2 [abcdefghijk].mp4", np.arange(250) * 40)
    folder, cut = VideoFolder(tmp_path), "abcdefghijk_000004_000006"
    assert [folder.find(video) for video in ("abcdefghijk", "v_abcdefghijk", cut, "HD")] == [path] * 3 + [
        None
    ]
    assert numbers(decode(path, Clip(cut), 1)) == [125]
    assert numbers(decode(path, Clip("a", 8, LooseEnd(15)), 1)) == [225]


def test_tags_that_are_not_utf8_do_not_stop_a_video(tmp_path):
    path = write_numbered(tmp_path / "camera.mp4", STEADY)
    clean = path.read_bytes()
    assert b"VideoHandler" in clean
    path.write_bytes(clean.replace(b"VideoHandler", "VidéoHandler".encode("latin-1")))
    ((_, frames),) = decode_spans(path, [Clip("camera")], 2, None)
    assert numbers(frames) == [25, 75]
