"""`feint temporal`: frame embeddings learned from the frames around them."""

from pathlib import Path

from feint.config.temporal import Search, TemporalConfig
from feint.errors import InputError
from feint.files import write_json
from feint.journal import cache_folder
from feint.outputs import PICTURE, check_output, json_figures
from feint.progress import note, printable

ORDER_TITLE = "Order recovery (Kendall distance, lower is better)"
FIGURES = json_figures("order", "similar", "map")


def train(
    videos: Path,
    *,
    out: Path,
    settings: TemporalConfig,
    cache: Path | None = None,
    json: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Learn frame embeddings from unlabelled videos.

    Args:
        videos: A folder of videos, or of .npy files with a row of features for each frame.
        out: The model folder to write.
        cache: Where the frozen features are kept; ~/.cache/feint/features if unset.
        json: Write the figures on the held-out videos here.
        overwrite: Replace the model in OUT.
    """
    check_output(json, FIGURES)
    from feint.tools.saving import MODELS
    from feint.tools.temporal import frames, model, uses

    check_output(out, MODELS[model.TOOL], overwrite=overwrite, inputs=[videos])
    trained, held_out = model.train(frames.list_videos(videos), settings, cache_folder(cache, "features"))
    trained.save(out)
    note(f"Wrote {out}.")
    if figures := uses.order_figures(trained, held_out):
        print(uses.describe(ORDER_TITLE, figures))
    else:
        note("No video was held out, so the model is not measured.")
    if json:
        write_json(json, {"order": figures})


def search(
    model: str,
    videos: Path,
    *,
    like: Path | None = None,
    top: int = 10,
    labels: Path | None = None,
    picture: Path | None = None,
    cache: Path | None = None,
    json: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Find the videos most like one, or measure retrieval against labels.

    Args:
        model: A folder that `feint temporal train` wrote, or a timm name for its untrained features.
        videos: The folder to search.
        like: The video to find others like.
        top: How many to list.
        labels: A video,label table, or a folder of class folders such as VIDEOS itself: report mAP.
        picture: Draw the videos' embeddings in two dimensions, as this PNG file.
        cache: Where the frozen features are kept; ~/.cache/feint/features if unset.
        json: Write the results here.
        overwrite: Replace the picture.
    """
    if not (like or labels or picture):
        raise InputError("Say what to do: --like VIDEO, --labels TABLE or --picture FILE.")
    if top < 1:
        raise InputError(f"--top is {top}, but must be at least 1.")
    if like and not like.is_file():
        raise InputError(f"--like {like} is not a file. Give the path of a video.")
    check_output(json, FIGURES, inputs=[like, labels, picture])
    check_output(picture, PICTURE, overwrite=overwrite, inputs=[like, labels])
    from feint.tools.labelled import read_labelled
    from feint.tools.temporal import frames, metrics, uses
    from feint.tools.temporal.model import load

    paths = frames.list_videos(videos)
    label_of = {one.path.resolve(): one.label for one in read_labelled(labels, videos)} if labels else {}
    loaded = load(model)
    features = loaded.features(
        list(dict.fromkeys([*paths, *([like] if like else [])])), cache_folder(cache, "features")
    )
    vectors = dict(zip(features, metrics.video_vectors(map(loaded.embed, features.values())), strict=True))
    if not (paths := [path for path in paths if path in features]) or (like and like not in features):
        raise InputError(f"Cannot read {like if paths else f'any video in {videos}'}.")
    classes = [label_of.get(path.resolve(), "") for path in paths]
    results: dict[str, object] = {}
    if like:
        nearest = uses.most_similar(vectors, like, paths, top)
        results["similar"] = [{"video": str(path), "cosine": cosine} for path, cosine in nearest]
        print("".join(f"{cosine:6.3f}  {printable(str(path))}\n" for path, cosine in nearest), end="")
    if labels:
        labelled = [features[path] for path, label in zip(paths, classes, strict=True) if label]
        results["map"] = figures = uses.retrieval_figures(loaded, labelled, list(filter(None, classes)))
        print(uses.describe("Retrieval (mAP, higher is better)", figures))
    if picture:
        uses.draw_embedding(picture, [vectors[path] for path in paths], classes)
    if json:
        write_json(json, results)


def order(
    model: str,
    *pictures: Path,
    first: tuple[str, ...] = (),
    truth: Path | None = None,
    search: Search = "consensus",
    cache: Path | None = None,
    json: Path | None = None,
) -> None:
    """Put shuffled frames or photos in order.

    Args:
        model: A folder that `feint temporal train` wrote, or a timm name for its untrained features.
        pictures: Picture files or folders of them. Given videos, it shuffles 12 frames of each and
            measures how well their order is recovered.
        first: The picture known to come first; repeat it for the second. Else the order may be reversed.
        truth: The pictures' names in their true order, one a line: report the Kendall distance.
        search: consensus averages many random walks; greedy is the source's.
        cache: Where the frozen features of videos are kept; ~/.cache/feint/features if unset.
        json: Write the results here.
    """
    check_output(json, FIGURES, inputs=[*pictures, truth])
    for path in pictures:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    from feint.tools.temporal import frames, uses
    from feint.tools.temporal.model import load

    loaded = load(model)
    if photos := uses.list_pictures(pictures):
        results = uses.order_pictures(loaded, photos, first, truth, search)
        print("\n".join(map(printable, results["order"])))
        if not first:
            note("The order may run backwards. Name the earliest picture with --first.")
        if truth:
            distance = results["kendall_distance"]
            shown = "undefined" if distance is None else f"{distance:.1f}"
            print(f"Kendall distance: {shown} (0 is right, 50 is chance, 100 is reversed)")
    elif first or truth:
        raise InputError(f"--first and --truth are for pictures, and {pictures[0]} holds none.")
    else:
        paths = [
            path
            for source in pictures
            for path in (frames.list_videos(source) if source.is_dir() else [source])
        ]
        features = loaded.features(paths, cache_folder(cache, "features"))
        results = {"order": uses.order_figures(loaded, features.values(), search)}
        if not results["order"]:
            raise InputError(f"{paths[0]} has fewer than four frames, so there is no order to measure.")
        print(uses.describe(ORDER_TITLE, results["order"]))
    if json:
        write_json(json, results)
