"""The comparison table: its rows, which the report shows too, and its form as text."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import NamedTuple

from feint.eval.figures import Figure, Figures, look_up
from feint.eval.verdict import cautions, change_from, findings
from feint.progress import counted

_FLOORS = {"text_only": "text only", "language_model": "language model", "chance": "chance"}
_CONTROLS = {
    "shuffled_frames": "shuffled frames",
    "one_frame": "one frame",
    "wrong_video": "wrong video",
} | _FLOORS
_RANKS = {"mean_rank": "mean rank", "median_rank": "median rank"}
_DIRECTIONS = {
    "t2v": "Text to video",
    "v2t": "Video to text",
    "t2v_dual_softmax": "Text to video, rescored by dual softmax",
    "v2t_dual_softmax": "Video to text, rescored by dual softmax",
}
KEY = (
    "Recalls (R@k: a right answer is in the top k) are in percent, with 95% intervals over videos.\n"
    "RCAD sets a clip's true caption against false ones that differ in the action."
)


class FigureRow(NamedTuple):
    label: str
    values: list[Figure]
    """One for each model."""
    changes: list[Figure]
    """The last model's change from each other one; none for a floor."""
    control: str = ""
    """The control that the row shows, if it shows one."""
    is_rank: bool = False

    @property
    def is_floor(self) -> bool:
        """Whether the row is the same for every model."""
        return self.control in _FLOORS

    @property
    def digits(self) -> int:
        return 2 if self.label == _RANKS["mean_rank"] else 1


class Section(NamedTuple):
    title: str
    rows: list[FigureRow]
    is_detail: bool = False

    @property
    def has_controls(self) -> bool:
        return any(row.control for row in self.rows)


def sections(models: Mapping[str, Figures]) -> list[Section]:
    """The table of one test set, from its figures by model label."""
    *others, last = models
    figures, differences = models[last], [change_from(models[last], other) for other in others]

    def row(label: str, *path: str, control: str = "") -> Iterator[FigureRow]:
        values = [figure for own in models.values() if (figure := look_up(own, *path))]
        changes = [figure for own in differences if (figure := look_up(own, *path))]
        if len(values) == len(models):
            yield FigureRow(label, values, [] if control in _FLOORS else changes, control, path[-1] in _RANKS)

    def with_controls(label: str, *path: str) -> Iterator[FigureRow]:
        yield from row(label, *path, "r1")
        for name, words in _CONTROLS.items():
            yield from row(words, *path, "controls", name, "r1", control=name)

    def further(key: str, *recalls: int) -> list[FigureRow]:
        labels = {f"r{k}": f"R@{k}" for k in recalls} | _RANKS
        return [found for name, label in labels.items() for found in row(label, key, name)]

    table = []
    if classified := figures.get("classification"):
        rows = [
            *row("accuracy", "classification", "accuracy"),
            *row("mean over classes", "classification", "mean_class_accuracy"),
        ]
        table.append(Section(f"Classification, {counted(classified['clips'], 'clip')}", rows))
    if rcad := figures.get("rcad"):
        earned = [k for k in (2, 3) if rcad["controls"]["chance"][f"r{k}"] < 100]  # a pair cannot miss R@2
        rows = [*with_controls("R@1", "rcad"), *further("rcad", *earned)]
        table.append(Section(f"RCAD, {counted(rcad['questions'], 'question')}", rows))
        rows = [
            found
            for aspect, own in rcad.get("aspects", {}).items()
            for found in with_controls(f"{aspect} ({own['questions']:,})", "rcad", "aspects", aspect)
        ]
        table += [Section("RCAD R@1 by aspect", rows, is_detail=True)] * bool(rows)
    if reworded := figures.get("paraphrase"):
        rows = [
            *row("R@1, reworded", "paraphrase", "r1"),
            *row("R@1, as first worded", "paraphrase", "own_r1"),
        ]
        table.append(Section(f"Paraphrases, {counted(reworded['questions'], 'question')}", rows))
    return table + [
        Section(f"{title}, {counted(figures[key]['queries'], 'query', 'queries')}", further(key, 1, 5, 10))
        for key, title in _DIRECTIONS.items()
        if key in figures
    ]


def headings(models: Mapping[str, Figures]) -> list[str]:
    *others, _ = models
    return [*models, *(["change"] if len(others) == 1 else [f"against {label}" for label in others])]


def format_table(figures: Mapping[str, Mapping[str, Figures]]) -> str:
    """Every set's table and verdict as plain text, from `Results.figures`."""
    blocks = []
    for name, models in figures.items():
        lines: list[list[str]] = [[name, *headings(models)]]
        for section in sections(models):
            lines.append([section.title])
            for row in section.rows:
                if not section.is_detail or row.control in ("", "text_only", "wrong_video"):
                    cells = [figure.text(row.digits) for figure in row.values]
                    cells += [figure.text(row.digits, signed=True) for figure in row.changes]
                    lines.append(["  " * (2 if row.control else 1) + row.label, *cells])
        columns = zip_longest(*(line for line in lines if line[1:]), fillvalue="")
        widths = [max(map(len, column)) for column in columns]
        table = ["   ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        notes = [f"{finding.headline} {finding.detail}" for finding in findings(models)]
        blocks.append("\n".join([*table, "", *notes, *(f"Caution: {text}" for text in cautions(models))]))
    return "\n\n".join([*blocks, KEY])


def print_table(figures: Mapping[str, Mapping[str, Figures]]) -> None:
    if figures:
        print(format_table(figures))
