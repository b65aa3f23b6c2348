"""What the commands do with a model: search, order, and compare with the untrained features."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from feint.config.temporal import Search
from feint.data.annotations.tables import read_text
from feint.data.pictures import PICTURE_SUFFIXES
from feint.errors import InputError
from feint.eval.bootstrap import Bootstrap
from feint.eval.figures import Figures, as_json
from feint.progress import note, printable
from feint.tools.inputs import list_inputs
from feint.tools.labelled import Labelled
from feint.tools.temporal.frames import photo_features
from feint.tools.temporal.metrics import average_precisions, chance_precision, order_distances, video_vectors
from feint.tools.temporal.model import TemporalModel, load
from feint.tools.temporal.ordering import MAX_FRAMES, kendall_distance, recover_order

TITLES = {
    "order": "Order recovery (Kendall distance, lower is better)",
    "map": "Retrieval (mAP, higher is better)",
}


def search(
    name: str,
    videos: Path,
    like: Path | None,
    top: int,
    labelled: Sequence[Labelled],
    picture: Path | None,
    cache: Path | None,
) -> Figures:
    """The videos most `similar` to `like`, and the `map` of the labelled ones. It also draws `picture`."""
    paths, model = list_inputs(videos), load(name)
    features = model.features(list(dict.fromkeys([*paths, *([like] if like else [])])), cache)
    vectors = dict(zip(features, video_vectors(map(model.embed, features.values())), strict=True))
    if not (paths := [path for path in paths if path in features]) or (like and like not in features):
        raise InputError(f"Cannot read {like if paths else f'any video in {videos}'}.")
    label_of = {one.path.resolve(): one.label for one in labelled}
    classes = {path: label for path in paths if (label := label_of.get(path.resolve()))}
    results: Figures = {}
    if like:
        cosines = {path: float(vectors[path] @ vectors[like]) for path in paths if not path.samefile(like)}
        nearest = Counter(cosines).most_common(top)
        results["similar"] = [{"video": str(path), "cosine": cosine} for path, cosine in nearest]
    if labelled:
        unlabelled, absent = len(paths) - len(classes), len(label_of.keys() - map(Path.resolve, classes))
        if unlabelled or absent:
            note(f"Left out of mAP: {unlabelled} videos with no label, and {absent} labels with no video.")
        results["map"] = retrieval_figures(model, [features[path] for path in classes], [*classes.values()])
    if picture:
        draw_embedding(picture, [vectors[path] for path in paths], [classes.get(path, "") for path in paths])
    return results


def order(
    name: str,
    sources: Sequence[Path],
    first: Sequence[str],
    truth: Path | None,
    search: Search,
    cache: Path | None,
) -> Figures:
    """The `order` of the pictures among `sources` or, for videos, figures on how well theirs is recovered."""
    for path in sources:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    model = load(name)
    if pictures := list_pictures(sources):
        return order_pictures(model, pictures, first, truth, search)
    if first or truth:
        raise InputError(f"--first and --truth are for pictures, and {sources[0]} holds none.")
    paths = [path for source in sources for path in list_inputs(source)]
    if not (figures := order_figures(model, model.features(paths, cache).values(), search)):
        raise InputError(f"{paths[0]} has fewer than four frames, so there is no order to measure.")
    return {"order": figures}


def lines(results: Figures) -> Iterator[str]:
    """What `search`, `order` or `order_figures` found, for the terminal."""
    for kind, found in results.items():
        if kind == "similar":
            yield from (f"{hit['cosine']:6.3f}  {printable(hit['video'])}" for hit in found)
        elif kind == "kendall_distance":
            shown = "undefined" if found is None else f"{found:.1f}"
            yield f"Kendall distance: {shown} (0 is right, 50 is chance, 100 is reversed)"
        elif isinstance(found, list):
            yield from map(printable, found)
        elif found:
            yield f"{TITLES[kind]}, on {found['videos']} videos, with 95% intervals:"
            yield f"  {'chance':<20}{found['chance']:6.1f}"
            for name, (low, high) in found["intervals"].items():
                yield f"  {name.replace('_', ', '):<20}{found[name]:6.1f}  ({low:.1f} to {high:.1f})"


def order_figures(model: TemporalModel, videos: Collection[Tensor], search: Search = "consensus") -> Figures:
    """Kendall distances on frozen features: the model's, and the untrained ones' under both searches."""
    distances = {
        "untrained_greedy": order_distances(videos, "greedy"),
        "untrained": order_distances(videos, search),
        "model": order_distances(map(model.embed, videos), search),
    }
    if short := len(videos) - len(distances["model"]):
        note(f"Left out of order recovery: {short} videos with fewer than four frames.")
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
    if not first:
        note("The order may run backwards. Name the earliest picture with --first.")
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
