"""Ranks by sorting plain lists: slow, and sharing nothing with the product."""


def place(scores, truth):
    """The truth's position once sorted by score, behind everything that equals it."""
    return (
        sorted(range(len(scores)), key=lambda index: (-float(scores[index]), index == truth)).index(truth) + 1
    )


def to_video(scores, owners):
    return [place(row, owner) for row, owner in zip(scores, owners, strict=True)]


def to_text(scores, owners):
    clips = sorted(set(owners))
    groups = [[row for row, owner in zip(scores, owners, strict=True) if owner == clip] for clip in clips]
    return [place([max(row[clip] for row in group) for group in groups], clips.index(clip)) for clip in clips]
