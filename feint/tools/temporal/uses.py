"""What the commands do with a model: search, order, and compare with the untrained features."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from feint.config.temporal import Search
from feint.data.annotations.tables import read_text
from feint.data.pictures import PICTURE_SUFFIXES
from feint.errors import InputError
from feint.eval.bootstrap import Bootstrap
from feint.eval.figures import Figures, as_json
from feint.progress import note
from feint.tools.temporal.frames import photo_features
from feint.tools.temporal.metrics import average_precisions, chance_precision, order_distances, video_vectors
from feint.tools.temporal.model import TemporalModel
from feint.tools.temporal.ordering import MAX_FRAMES, kendall_distance, recover_order


def order_figures(model: TemporalModel, videos: Collection[Tensor], search: Search = "consensus") -> Figures:
    """Kendall distances on frozen features: the model's, and the untrained ones' under both searches."""
    distances = {
        "untrained_greedy": order_distances(videos, "greedy"),
        "untrained": order_distances(videos, search),
        "model": order_distances(map(model.embed, videos), search),
    }
    return _summary(distances, 50.0) if len(distances["model"]) else {}


def retrieval_figures(model: TemporalModel, videos: Sequence[Tensor], labels: Sequence[str]) -> Figures:
    """Mean average precision on frozen features: the model's and the untrained ones'."""
    if len(set(labels)) in (1, len(labels)):
        raise InputError("mAP needs two classes, and two videos in one of them. Label more videos.")
    embedded = {"untrained": videos, "model": map(model.embed, videos)}
    precisions = {
        name: average_precisions(video_vectors(frames), labels) for name, frames in embedded.items()
    }
    return _summary(precisions, chance_precision(labels))


def _summary(values: Mapping[str, np.ndarray], chance: float) -> Figures:
    bootstrap = Bootstrap(np.arange(count := len(values["model"])))
    return as_json(
        {"videos": count, "chance": chance} | {name: bootstrap.mean(row) for name, row in values.items()}
    )


def describe(title: str, figures: Figures) -> str:
    lines = [
        f"{title}, on {figures['videos']} videos, with 95% intervals:",
        f"  {'chance':<20}{figures['chance']:6.1f}",
    ]
    for name, (low, high) in figures["intervals"].items():
        lines.append(f"  {name.replace('_', ', '):<20}{figures[name]:6.1f}  ({low:.1f} to {high:.1f})")
    return "\n".join(lines)


def most_similar(
    vectors: Mapping[Path, np.ndarray], query: Path, among: Sequence[Path], top: int
) -> list[tuple[Path, float]]:
    """The videos nearest to `query`, itself aside, with their cosines."""
    cosines = [(path, float(vectors[path] @ vectors[query])) for path in among if not path.samefile(query)]
    return sorted(cosines, key=lambda pair: -pair[1])[:top]


def draw_embedding(path: Path, vectors: Sequence[np.ndarray], labels: Sequence[str]) -> None:
    """Each video as a point on the two principal components, coloured by its label if it has one."""
    from feint.tools.plots import colours, figure

    centred = np.stack(vectors) - np.mean(vectors, 0)
    directions = np.linalg.eigh(centred.T @ centred).eigenvectors
    points = centred @ directions.take([-1, -2], axis=1, mode="wrap")
    colour = colours(label for label in labels if label)
    with figure(path, (7, 7), colour) as axes:
        axes.scatter(
            points[:, 0], points[:, 1], 18, color=[colour.get(label, (0.6, 0.6, 0.6, 1)) for label in labels]
        )
        axes.set(xlabel="first principal component", ylabel="second principal component")


def list_pictures(sources: Sequence[Path]) -> list[Path]:
    """The pictures among these files and directly inside these folders."""
    paths = [
        path for source in sources for path in (sorted(source.glob("[!.]*")) if source.is_dir() else [source])
    ]
    pictures = dict.fromkeys(path for path in paths if path.suffix.lower() in PICTURE_SUFFIXES)
    if pictures and (others := [path for path in paths if path not in pictures]):
        note(
            f"Left out {len(others)} files, such as {others[0]}, that are not {', '.join(PICTURE_SUFFIXES)}."
        )
    return list(pictures)


def order_pictures(
    model: TemporalModel, pictures: Sequence[Path], first: Sequence[str], truth: Path | None, search: Search
) -> Figures:
    """The pictures' `order` and, given the true one, the `kendall_distance` of those that were placed."""
    if not 2 <= len(pictures) <= MAX_FRAMES:
        raise InputError(f"There are {len(pictures)} pictures to order. Give from 2 to {MAX_FRAMES}.")
    if model.backbone is None:
        raise InputError("This model was trained on .npy feature files, so it cannot read pictures.")
    start = _numbers(pictures, {f"--first, number {n}": name for n, name in enumerate(first, start=1)})
    if truth:
        lines = enumerate(read_text(truth).splitlines(), start=1)
        true = _numbers(pictures, {f"{truth}, line {n}": line.strip() for n, line in lines if line.strip()})
        for number in sorted(set(range(len(pictures))) - set(true)):
            raise InputError(f"{truth} does not list {pictures[number]}. List every picture, one a line.")
    order = recover_order(model.embed(photo_features(pictures, model.backbone)).numpy(), start, search)
    figures: Figures = {"order": [str(pictures[number]) for number in order]}
    if truth:
        figures["kendall_distance"] = kendall_distance(np.argsort(true)[order[len(start) :]].tolist())
    return figures


def _numbers(pictures: Sequence[Path], names: Mapping[str, str]) -> list[int]:
    """The picture that each name or path means. The keys of `names` say where it was written."""
    spellings: dict[str, list[int]] = {}
    for number, path in enumerate(pictures):
        for spelling in {path.name, str(path)}:
            spellings.setdefault(spelling, []).append(number)
    numbers: list[int] = []
    for place, name in names.items():
        matches = spellings.get(str(Path(name)), [])
        if len(matches) != 1:
            raise InputError(f"{place}: {name} names {len(matches)} of the pictures. Write the path of one.")
        if matches[0] in numbers:
            raise InputError(f"{place}: {name} is listed twice. Remove one.")
        numbers += matches
    return numbers
