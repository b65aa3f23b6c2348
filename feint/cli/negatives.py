"""The commands that parse captions, write negatives and audit them."""

import json as json_module
from collections import Counter
from pathlib import Path

from more_itertools import chunked

from feint.config.annotations import AnnotationConfig
from feint.config.negatives import NegativesConfig
from feint.errors import InputError
from feint.files import write_json
from feint.outputs import check_output, json_figures
from feint.progress import note
from feint.records import Part

CAPTIONS_PER_PARSE = 4096


def parse(
    annotations: str,
    *,
    parser: str | None = None,
    amr_model: Path | None = None,
    amr_graphs: Path | None = None,
    cache: Path | None = None,
    reading: AnnotationConfig,
) -> None:
    """Print each caption's actions and objects, as JSON lines.

    Args:
        annotations: An annotation file, a dataset, or a file of PENMAN graphs (.amr, .penman).
        parser: tagger, rules (which needs no model), amr, or the import path of a CaptionParser; amr if an
            AMR model or graphs are given.
        amr_model: The folder of an amrlib sentence-to-graph model.
        amr_graphs: A file of ready PENMAN graphs, each under a `# ::snt` line that holds its caption.
        cache: Where AMR graphs are kept; ~/.cache/feint if unset.
    """
    from feint.negatives.clauses import clauses
    from feint.negatives.components import load_parser
    from feint.negatives.sources import read_captions

    captions, own_graphs = read_captions(annotations, reading)
    settings = NegativesConfig(
        parser=parser, amr_model=amr_model, amr_graphs=amr_graphs or own_graphs, cache=cache
    )
    reader = load_parser(settings)
    problems: Counter[str] = Counter()
    for batch in chunked(captions, CAPTIONS_PER_PARSE):
        for parsed in reader.parse(batch):
            spans = {
                name: [{"text": span.text, "start": span.start, "end": span.end} for span in found]
                for name, found in [("actions", parsed.actions), ("objects", parsed.objects)]
            }
            for action, clause in zip(spans["actions"], clauses(parsed), strict=True):
                action |= {"particle": clause.particle} if clause.split else {}
            print(json_module.dumps({"caption": parsed.caption, **spans}))
            if not parsed.actions:
                problems[parsed.problem or "no verb"] += 1
    if problems:
        causes = ", ".join(f"{count} {cause}" for cause, count in problems.most_common())
        note(f"{problems.total()} of {len(captions)} captions have no action: {causes}")


def negatives(
    source: str,
    *,
    out: Path | None = None,
    settings: NegativesConfig,
    reading: AnnotationConfig,
    part: str = "0/1",
    preview: int | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
) -> None:
    """Write hard negatives for a dataset or an annotation file.

    Run it again after an interruption, and it continues.

    Args:
        source: A dataset, which gains a corpus, or an annotation file.
        out: NAME.jsonl or NAME.parquet, with a row for each caption; or, for annotations, the folder of a
            text-only dataset.
        part: I/N: write only this job's share of the shards, with I from 0 to N-1.
        preview: Print the negatives of this many captions, and write nothing.
        dry_run: Print the count of requests and tokens, and send nothing.
        overwrite: Replace OUT if it exists.
    """
    from feint.negatives import estimate, sources
    from feint.negatives.preflight import check_files
    from feint.negatives.summary import describe_counts

    share = Part.parse(part)
    check_files(settings)
    if dry_run:
        samples = sources.read_samples(source, reading)
        print(estimate.dry_run((text for sample in samples for text in sample.captions), settings))
        return
    if preview is not None:
        if preview < 1:
            raise InputError(f"--preview is {preview}, but must be at least 1.")
        print(sources.preview(source, settings, preview, reading))
        return
    if written := sources.write_negatives(source, out, settings, share, overwrite, reading):
        print(f"{out or source}: corpus {written[0]}\n{describe_counts(written[1])}")
    else:
        note(f"Part {part} is written. The corpus appears when the last part ends.")


def audit(
    dataset: str,
    *,
    corpus: str | None = None,
    json: Path | None = None,
    language_model: str | None = "distilbert/distilgpt2",
    entailment_model: str | None = "facebook/bart-large-mnli",
    pairs: int = 1000,
    judged: int = 200,
) -> None:
    """Measure the quality of a negative corpus.

    Args:
        dataset: A dataset with negatives, or a file of captions and counterfactuals.
        corpus: Which of its corpora; the newest if unset.
        json: Write the figures to this file too.
        language_model: The causal model that rates plausibility and guesses without the video; null
            leaves it out.
        entailment_model: The model that finds false negatives; null leaves it out.
        pairs: Pairs that the language model scores.
        judged: Pairs that the entailment model judges.
    """
    from feint.negatives.audit import audit as measure
    from feint.negatives.audit import open_corpus
    from feint.negatives.summary import describe_audit

    if min(pairs, judged) < 1:
        raise InputError("--pairs and --judged must be at least 1.")
    check_output(json, json_figures("coverage"), inputs=[dataset])
    found = open_corpus(dataset, corpus)
    if found.model and found.model in (language_model, entailment_model):
        raise InputError(f"{found.model} made these negatives, so it cannot judge them. Name another model.")
    report = measure(
        found,
        language_model=language_model,
        entailment_model=entailment_model,
        pairs=pairs,
        judged=judged,
    )
    print(describe_audit(report, found.counts))
    if json:
        write_json(json, report)
