"""The record of how figures were obtained, without which two of them cannot be compared."""

from collections.abc import Collection, Mapping, Sequence

from feint.data.annotations.ids import video_key
from feint.eval.figures import Figures
from feint.files import digest, text_hash
from feint.records import Clip, Sample

TIE_RULE = "ties count against the true answer"
LISTED_CLIPS = 100


def describe_set(found: Sequence[Sample], missing: Mapping[Clip, str], left_out: int) -> Figures:
    """What was tested on.

    Args:
        found: The samples that were scored.
        missing: The clips that could not be read, with the reasons.
        left_out: Further clips that were expected, but never reached the test set.
    """
    expected = len(found) + len(missing) + left_out
    captions = sum(len(sample.captions) for sample in found)
    contents = sorted(
        (video_key(s.clip.video), s.clip.start or 0, s.captions, [q.counterfactuals for q in s.questions])
        for s in found
    )
    return {
        "clips_found": len(found),
        "clips_expected": expected,
        "complete": len(found) == expected,
        "missing": [{"clip": str(clip), "reason": missing[clip]} for clip in list(missing)[:LISTED_CLIPS]],
        "videos": len({video_key(sample.clip.video) for sample in found}),
        "captions_per_clip": captions / len(found),
        "splits": sorted({sample.split for sample in found} - {""}),
        "test_set_digest": digest(contents),
        "ties": TIE_RULE,
    }


def describe_retrieval(own_clip_only: bool, published: str) -> Figures:
    """Which clips count as right answers for a caption."""
    if not own_clip_only:
        return {"right_answers": "every clip that has the caption"}
    whose = f"the published protocol of {published}" if published else "the published benchmarks' protocol"
    return {"right_answers": f"only the caption's own clip, as in {whose}"}


def describe_model(
    videos: Sequence[Sequence[int]], frames: int, trained_on: Collection[str] | None
) -> Figures:
    """How a model saw the clips. `overlap` counts those whose video it was trained on, if that is known.

    Args:
        videos: For each clip, the hashes that its video may be known by.
    """
    # Runs record hashes, so that a shared model does not name its training files.
    seen = {*(trained_on or ()), *(str(text_hash(video_key(video))) for video in trained_on or ())}
    overlap = sum(not seen.isdisjoint(map(str, hashes)) for hashes in videos)
    return {
        "frames": frames,
        "overlap": None if trained_on is None else overlap,
        "rescoring": "none, except under keys that end in dual_softmax",
        "v2t_ranks": "clips' caption groups, each scored by its best caption",
    }
