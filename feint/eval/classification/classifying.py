"""`feint classify`: from a model and videos to each one's class, and the accuracy where it can be known."""

from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path

import numpy as np
import torch

from feint.config.annotations import AS_FOUND, TEMPLATES, AnnotationConfig
from feint.config.evaluation import EvalConfig
from feint.data.annotations.labels import label_words
from feint.errors import InputError
from feint.eval.classification import scoring
from feint.eval.classification.class_lists import MAX_CLASSES, read_names
from feint.eval.classification.given_clips import Source, open_sources
from feint.eval.encoding import ClipToEncode, encode_clips, encode_texts
from feint.eval.figures import Figures, as_json
from feint.eval.kept_features import kept_features
from feint.eval.protocol import describe_model
from feint.eval.ranks import finite
from feint.models.classes import Classes
from feint.models.encoder import VideoTextEncoder
from feint.models.io.loading import load
from feint.progress import counted, note, printable
from feint.records import WHOLE, Unreadable

Named = str | PathLike[str]


def classify(
    model: VideoTextEncoder | Named,
    clips: Named | Sequence[Named],
    labels: Named | Sequence[str] | None = None,
    *,
    videos: Named | None = None,
    reading: AnnotationConfig = AS_FOUND,
    trust: bool = False,
) -> Figures:
    """Each clip's best class under `predictions`; with true classes, also `accuracy` and `confusion`.

    Args:
        model: A loaded model, or what `feint.load` takes.
        clips: Video files, folders, folders of class folders, labelled tables or datasets.
        labels: The classes to choose among, or a file of them; by default the model's, and the clips' own.
        videos: The folder of a table's videos; by default the table's own.
        reading: Which column holds what, and the templates that make a label into captions.
        trust: Let a model folder import the encoder class that it names.
    """
    names = None if labels is None else read_names(labels)
    named = [fspath(one) for one in ([clips] if isinstance(clips, str | PathLike) else clips)]
    sources = open_sources(named, None if videos is None else Path(videos), reading)
    encoder = model if isinstance(model, VideoTextEncoder) else load(model, trust)
    known = encoder.classes or Classes(())
    templates = known.templates if reading.templates == TEMPLATES else reading.templates
    classes = Classes(names or _default_labels(known.labels, sources), templates)

    places = [(at, n) for at, source in enumerate(sources) for n in range(len(source.clips.samples))]
    jobs: dict[object, ClipToEncode] = {
        (at, n): ClipToEncode(sources[at].clips, n, False) for at, n in places
    }
    cache = kept_features(model)
    (encoded,) = encode_clips({"model": encoder}, jobs, EvalConfig().batch_size, WHOLE, cache).values()
    found, vectors, hashes, unreadable = [], [], [], []
    for at, number in places:
        name, result = sources[at].name(number), encoded[at, number]
        if isinstance(result, Unreadable):
            note(f"Left out {printable(name)}: {result.reason}.")
            unreadable.append({"video": name, "reason": result.reason})
        else:
            found.append((name, sources[at].clips.samples[number]))
            vectors.append(result[0])
            hashes.append(sources[at].clips.video_hashes(number))
    if not found:
        raise InputError(f"None of {counted(len(jobs), 'clip')} could be read.")

    texts = encode_texts(encoder, scoring.captions_of(classes), WHOLE, "Encoding labels", cache)
    scores = finite(scoring.cosines(classes, texts, np.stack(vectors)), "The model's embeddings")
    shares = torch.from_numpy(encoder.log_scale.exp().item() * scores).softmax(1).amax(1).tolist()
    samples, best = [sample for _, sample in found], scores.argmax(1)
    figures = as_json(scoring.figures(samples, classes.labels, best))
    if figures:
        figures["overlap"] = describe_model(hashes, encoder.preprocessing.frames, encoder.trained_on)[
            "overlap"
        ]
        if unscored := len(samples) - figures["clips"]:
            note(f"The accuracy leaves out {counted(unscored, 'clip')} whose class is not among the labels.")
    predictions = [
        {"video": name, "start": sample.clip.start, "end": sample.clip.end}
        | {"label": classes.labels[choice], "probability": share}
        | ({"true_labels": list(sample.labels)} if figures else {})
        for (name, sample), choice, share in zip(found, best, shares, strict=True)
    ]
    return figures | {"labels": list(classes.labels), "unreadable": unreadable, "predictions": predictions}


def _default_labels(remembered: Sequence[str], sources: Sequence[Source]) -> tuple[str, ...]:
    """The model's classes and the clips' own. Subfolders may stand for days or cameras instead."""
    labels, words = list(remembered), set(map(label_words, remembered))
    for source in sources:
        own = scoring.labels_of(source.clips.samples)
        if source.folder and own and words and words.isdisjoint(map(label_words, own)):
            note(
                f"No subfolder of {source.folder} is named after a class of the model's, so its classes are "
                f"used. If the subfolders are the classes, add --labels {source.folder}."
            )
        else:
            labels += own
    if not 2 <= len(kept := scoring.distinct(labels)) <= MAX_CLASSES:
        raise InputError(
            f"The model and the clips name {counted(len(kept), 'class', 'classes')}, and 2 to "
            f"{MAX_CLASSES:,} are needed. Pass --labels sit,stand or --labels FILE, or sort the videos into "
            "a subfolder for each class."
        )
    return kept
