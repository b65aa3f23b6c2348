"""Commands that score a model, and the page on which a person writes the questions."""

from dataclasses import replace
from pathlib import Path

from feint.config.annotations import AnnotationConfig
from feint.config.evaluation import EvalConfig
from feint.config.negatives import MAX_COUNT
from feint.errors import InputError
from feint.files import write_json
from feint.outputs import check_output, html_page, json_figures
from feint.progress import note

FIGURES = json_figures("protocol")
REPORT = html_page("report", "feint report")


def evaluate(
    model: str,
    annotations: str,
    *,
    videos: Path | None = None,
    ids: Path | None = None,
    against: str | None = None,
    json: Path | None = None,
    report: Path | None = None,
    overwrite: bool = False,
    trust_model: bool = False,
    settings: EvalConfig,
    reading: AnnotationConfig,
) -> None:
    """Score a model: on retrieval for captions, and on telling actions apart for questions.

    Under torchrun, or srun with several tasks, the ranks share the clips.

    Args:
        model: A model folder, a hub name or an official checkpoint file.
        annotations: Captions or questions, or a prepared dataset.
        videos: The folder that holds the videos; a dataset needs none.
        ids: A list of video ids: test only on these.
        against: A second model, from which the paired difference is taken.
        json: Write the figures to this file.
        report: Write a self-contained HTML report to this file.
        overwrite: Replace the report if it exists.
        trust_model: Let a model folder import the custom encoder class that it names.
    """
    from feint.data.clips import open_clips

    inputs = [annotations, ids, model, against]
    check_output(json, FIGURES, inputs=[*inputs, report])
    check_output(report, REPORT, overwrite=overwrite, inputs=inputs)
    clips = open_clips(annotations, videos, ids, reading)

    from feint.distributed import joined
    from feint.eval import evaluation
    from feint.eval.kept_features import kept_features
    from feint.eval.table import print_table

    baseline = f"{against} (again)" if against == model else against
    models = ({baseline: against} if baseline and against else {}) | {model: model}
    name = Path(annotations).name or annotations
    settings = replace(settings, feature_cache=settings.feature_cache or kept_features(model))
    with joined() as part:
        results = evaluation.evaluate(models, {name: clips}, settings, part, trust_model)
    if part.index > 0:
        return
    figures = results.figures[name]
    for label, source in models.items():
        figures[label]["protocol"] |= {"model": source, "annotations": annotations, "ids": ids}
    if json:
        write_json(json, figures[model] | ({"against": figures[baseline]} if baseline else {}))
    if report:
        from feint.eval.report import write_report

        write_report(report, results)
        note(f"Wrote {report}")
    print_table(results.figures)


def score(questions: Path, similarity: Path, *, json: Path | None = None, reading: AnnotationConfig) -> None:
    """Score test questions from any model's matrix of similarities.

    Args:
        questions: A file of RCAD questions, such as a Feint6K CSV.
        similarity: A .npy or .pt matrix, higher is better: a row for each caption in file order (the true
            one first) and a column for each question, or a row of scores for each question.
        json: Write the figures to this file.
    """
    from feint.eval.matrix import score_matrix
    from feint.eval.table import print_table

    check_output(json, FIGURES, inputs=[questions, similarity])
    figures = score_matrix(questions, similarity, reading)
    if json:
        write_json(json, figures)
    print_table({questions.name: {similarity.name: figures}})


def review(
    annotations: Path,
    *,
    videos: Path,
    out: Path = Path("review.html"),
    quiz: bool = False,
    suggestions: int = 8,
    limit: int | None = None,
    overwrite: bool = False,
    reading: AnnotationConfig,
) -> None:
    """Write a page on which a person writes test questions, or answers them.

    Args:
        annotations: Captions, or a file that the page saved. Other counterfactuals become suggestions.
        videos: The folder that holds the videos.
        out: The page. Its clips go in a folder beside it, NAME.clips.
        quiz: Ask the file's questions instead, to measure a human baseline and flag unclear ones.
        suggestions: If the file has no counterfactuals, suggest up to this many for each caption. 0 needs
            no model.
        limit: Use a random choice of at most this many clips.
        overwrite: Replace the page and its clips if they exist. Work kept in the browser stays.
    """
    from feint.eval.review.page import write_review

    if not 0 <= suggestions <= MAX_COUNT:
        raise InputError(f"--suggestions is {suggestions}, but must be between 0 and {MAX_COUNT}.")
    if limit is not None and limit < 1:
        raise InputError(f"--limit is {limit}, but must be at least 1.")
    write_review(out, annotations, videos, quiz, suggestions, limit, overwrite, reading)
    print(out)
