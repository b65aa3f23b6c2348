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


def to_video_sharing(scores, owners, wordings):
    """Each caption's best right clip among the wrong ones."""
    ranks = []
    for row, wording in zip(scores, wordings, strict=True):
        right = {owner for owner, other in zip(owners, wordings, strict=True) if other == wording}
        wrong = [score for clip, score in enumerate(row) if clip not in right]
        ranks.append(place([max(row[clip] for clip in right), *wrong], 0))
    return ranks


def to_text_sharing(scores, owners, wordings):
    """Each clip's best true caption among the best false one of each distinct group of captions."""
    said = {
        clip: frozenset(wording for wording, owner in zip(wordings, owners, strict=True) if owner == clip)
        for clip in sorted(set(owners))
    }
    ranks = []
    for clip, own in said.items():
        rows = [(row[clip], w, said[owner]) for row, w, owner in zip(scores, wordings, owners, strict=True)]
        false = [[s for s, w, of in rows if of == group and w not in own] for group in set(said.values())]
        ranks.append(place([max(s for s, w, _ in rows if w in own), *(max(f) for f in false if f)], 0))
    return ranks
