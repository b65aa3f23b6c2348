"""`feint temporal`: frame embeddings learned from the frames around them."""

from pathlib import Path
from typing import Any

from feint.config.annotations import TableConfig
from feint.config.temporal import Search, TemporalConfig
from feint.errors import InputError
from feint.files import write_json
from feint.outputs import PICTURE, check_output, json_figures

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
    from feint.tools.inputs import list_inputs
    from feint.tools.saving import MODELS
    from feint.tools.temporal import model, uses

    check_output(out, MODELS[model.TOOL], overwrite=overwrite, inputs=[videos, json])
    trained, held_out = model.train(list_inputs(videos), settings, cache)
    trained.save(out)
    _show({"order": uses.order_figures(trained, held_out)}, json)


def search(
    model: str,
    videos: Path,
    *,
    like: Path | None = None,
    top: int = 10,
    labels: Path | None = None,
    reading: TableConfig,
    picture: Path | None = None,
    cache: Path | None = None,
    json: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Find the videos most like one, or measure retrieval against labels.

    Args:
        model: A folder that `feint temporal train` wrote, or a timm model's name, to use it as it is.
        videos: The folder to search.
        like: The video to find others like.
        top: How many similar videos to list.
        labels: Report mean average precision against these classes: a video,label table, or a folder of
            class folders such as VIDEOS itself.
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
    from feint.tools.temporal import uses

    labelled = read_labelled(labels, videos, reading) if labels else []
    _show(uses.search(model, videos, like, top, labelled, picture, cache), json)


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
        model: A folder that `feint temporal train` wrote, or a timm model's name, to use it as it is.
        pictures: Picture files or folders of them. Given videos, it shuffles 12 frames of each and
            measures how well their order is recovered.
        first: The picture known to come first; repeat it for the second. Without it the order may
            come out reversed.
        truth: The pictures' names in their true order, one a line: report the share of pairs misordered.
        search: consensus averages many random walks; greedy always takes the most similar frame next.
        cache: Where the frozen features of videos are kept; ~/.cache/feint/features if unset.
        json: Write the results here.
    """
    check_output(json, FIGURES, inputs=[*pictures, truth])
    from feint.tools.temporal import uses

    _show(uses.order(model, pictures, first, truth, search, cache), json)


def _show(results: dict[str, Any], json: Path | None) -> None:
    from feint.tools.temporal.uses import lines

    print("".join(f"{line}\n" for line in lines(results)), end="")
    if json:
        write_json(json, results)
