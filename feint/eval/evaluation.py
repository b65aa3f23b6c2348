"""Several models on several test sets, with each distinct clip and text encoded once by each model."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from feint.config.evaluation import EvalConfig
from feint.data.clips import Clips
from feint.errors import InputError
from feint.eval.benchmark import Benchmark, Embeddings
from feint.eval.comparison import resamples_of
from feint.eval.encoding import FRAME_CONTROLS, ClipToEncode, Encoded, encode_clips, encode_texts
from feint.eval.figures import as_json, compared
from feint.eval.protocol import describe_model, describe_retrieval, describe_set
from feint.eval.ranks import finite
from feint.eval.rcad import Likelihoods
from feint.eval.results import Results, SetResult
from feint.models.classes import Classes
from feint.models.encoder import VideoTextEncoder
from feint.models.io.loading import load
from feint.records import WHOLE, Clip, Part, Unreadable

if TYPE_CHECKING:
    from feint.negatives.selection.teacher import Teacher


@dataclass(frozen=True)
class _Found:
    """A test set without the clips that could not be read."""

    clips: Clips
    sources: dict[Clip, object]
    missing: dict[Clip, str]
    benchmark: Benchmark


def evaluate(
    models: Mapping[str, VideoTextEncoder | str | Path],
    sets: Mapping[str, Clips],
    config: EvalConfig | None = None,
    part: Part = WHOLE,
    trust: bool = False,
) -> Results:
    """Score each model on each set, and compare the others with the first.

    Args:
        models: By label, loaded models or what `feint.load` takes.
        sets: By name, test sets from `open_clips`.
        config: Settings; the defaults if None.
        part: From `joined`, to share the encoding. Every rank must call, and all get the results.
        trust: Let a model folder import the encoder class that it names.
    """
    config = config or EvalConfig()
    numbers = {name: _tested(name, clips, config.split) for name, clips in sets.items()}
    loaded = {
        label: model if isinstance(model, VideoTextEncoder) else load(model, trust=trust)
        for label, model in models.items()
    }
    text_encoder, likelihoods = _text_encoder(config), _likelihoods(config)

    jobs: dict[object, ClipToEncode] = {}
    for name, clips in sets.items():
        for number in numbers[name]:
            controls = config.frame_controls and bool(clips.samples[number].questions)
            if controls or clips.source(number) not in jobs:
                jobs[clips.source(number)] = ClipToEncode(clips, number, controls)
    videos = encode_clips(loaded, jobs, config.batch_size, part, config.feature_cache)
    known = [model.classes for model in loaded.values()]
    found = {
        name: _found(clips, numbers[name], videos, config, likelihoods, known) for name, clips in sets.items()
    }
    wanted = [text for test in found.values() for text in test.benchmark.texts]
    texts = {
        label: encode_texts(model, wanted, part, f"Encoding captions ({label})", config.feature_cache)
        for label, model in loaded.items()
    }
    return Results({name: _score(test, loaded, videos, texts, text_encoder) for name, test in found.items()})


def _tested(name: str, clips: Clips, split: str | None) -> list[int]:
    """The samples to test on. A set with nothing to read is refused before any model is loaded."""
    numbers = [number for number, sample in enumerate(clips.samples) if split in (None, sample.split)]
    if not numbers:
        raise InputError(f"{name}: no clip is marked as {split}. Add a split column, or leave split unset.")
    reasons = []
    for frames in clips.frames(numbers, 1, 16):
        if not isinstance(frames, Unreadable):
            return numbers
        reasons.append(frames.reason)
    raise InputError(
        f"{name}: none of its {len(numbers)} clips could be read; the first, "
        f"{clips.samples[numbers[0]].clip}: {reasons[0]}. Check that the ids refer to this videos folder."
    )


def _text_encoder(config: EvalConfig) -> "Teacher | None":
    if not (config.text_encoder and config.sensitivity_captions):
        return None
    from feint.negatives.selection.teacher import Teacher  # sentence-transformers takes seconds to import

    return Teacher(config.text_encoder)


def _likelihoods(config: EvalConfig) -> Likelihoods | None:
    if not config.language_model:
        return None
    from feint.negatives.judges import LanguageModel

    return LanguageModel(config.language_model).log_likelihoods


def _found(
    clips: Clips,
    numbers: list[int],
    videos: Mapping[str, Encoded],
    config: EvalConfig,
    likelihoods: Likelihoods | None,
    classes: list[Classes | None],
) -> _Found:
    """Keep the clips that every model read, so that their figures stay paired."""
    samples, sources, missing = [], {}, {}
    for number in numbers:
        sample, source = clips.samples[number], clips.source(number)
        for label, encoded in videos.items():
            if isinstance(vectors := encoded[source], Unreadable):
                missing[sample.clip] = vectors.reason
            else:
                finite(vectors, f"The embeddings that {label} gives {sample.clip}")
        if sample.clip not in missing:
            samples.append(sample)
            sources[sample.clip] = source
    if not samples:
        clip, reason = next(iter(missing.items()))
        raise InputError(f"None of {len(missing)} clips could be read in full; the first, {clip}: {reason}.")
    return _Found(clips, sources, missing, Benchmark(samples, config, likelihoods, clips.published, classes))


def _score(
    test: _Found,
    models: Mapping[str, VideoTextEncoder],
    videos: Mapping[str, Encoded],
    texts: Mapping[str, Mapping[str, np.ndarray]],
    text_encoder: "Teacher | None",
) -> SetResult:
    benchmark, config = test.benchmark, test.benchmark.config
    scored = {}
    for label, model in models.items():
        encoded = {clip: np.asarray(videos[label][source]) for clip, source in test.sources.items()}
        plain, *altered = (
            {clip: vectors[order] for clip, vectors in encoded.items() if order < len(vectors)}
            for order in range(1 + len(FRAME_CONTROLS) * config.frame_controls)
        )
        controls = dict(zip(FRAME_CONTROLS, altered, strict=False))
        scale = model.log_scale.exp().item()
        scored[label] = benchmark.score(Embeddings(plain, texts[label], controls, scale))

    figures = compared({label: result.figures for label, result in scored.items()})
    protocol = describe_set(benchmark.samples, test.missing, test.clips.left_out)
    protocol |= describe_retrieval(benchmark.own_clip_only, benchmark.published)
    protocol |= {"language_model": config.language_model, "text_encoder": config.text_encoder}
    hashes = [
        test.clips.video_hashes(n) for n, one in enumerate(test.clips.samples) if one.clip in test.sources
    ]
    for label, model in models.items():
        seen = describe_model(hashes, model.preprocessing.frames, model.trained_on)
        figures[label]["protocol"] = protocol | seen

    changes = {label: result.changes for label, result in scored.items()}
    if text_encoder and benchmark.swaps.kinds:
        reference = benchmark.swaps.changes(text_encoder.embed(benchmark.swaps.texts))
        changes[f"{config.text_encoder} (text only)"] = reference
        for own in figures.values():
            own["sensitivity"]["text_encoder"] = as_json(benchmark.swaps.figures(reference)["text"])
    return SetResult(
        figures,
        test.clips,
        list(benchmark.questions.questions) if benchmark.questions else [],
        {
            label: result.candidate_scores
            for label, result in scored.items()
            if result.candidate_scores is not None
        },
        changes,
        {label: resamples_of(result.figures) for label, result in scored.items()},
    )
