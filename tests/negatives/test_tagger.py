import lemminflect
import penman
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.negatives_tagger import action_f1
from feint.config.negatives import NegativesConfig
from feint.negatives.candidates import slots
from feint.negatives.components import load_parser
from feint.negatives.parsers.tagger import tag
from feint.text import lexicon
from tests.negatives.conftest import read_lines, write_captions


@pytest.mark.parametrize(
    ("caption", "actions"),
    [
        ("A plane is taking off.", ["taking off"]),
        ("a cook cooks and then cooks again", ["cooks", "cooks"]),
        ("two men play video games", ["play"]),
        ("a woman pours boiling water into a frying pan", ["pours"]),
        ("a man has a dog and is happy", []),
        ("the onion was sliced by a chef", ["sliced"]),
        ("he's trying to open the door", ["trying", "open"]),
        ("a gray and white train with red doors is leaving", ["leaving"]),
        ("put down ladle", ["put down"]),
        ("flip cutting board", ["flip"]),
        ("take can opener", ["take"]),
        ("She then rinses and dries the jug", ["rinses", "dries"]),
        ("They then paint the fence", ["paint"]),
        ("a tabby is meowing", ["meowing"]),
        ("#C C picks up a cup", ["picks up"]),
        ("14:32:05 person exits", ["exits"]),
        ("Opens the door. Then walks in.", ["Opens", "walks"]),
        ("move the cup to the left", ["move"]),
        ("İİ 🎉 a café owner WAVES", ["WAVES"]),
    ],
)
def test_actions(caption, actions):
    assert [span.text for span in tag(caption).actions] == actions


def test_the_masked_model_tells_verbs_from_nouns():
    cases = {
        "Girl in green top waves at the ferry": ["waves"],
        "scrub hands": ["scrub"],
        "tilt pan": ["tilt"],
        "spoon rice onto plate": ["spoon"],
        "Truck backs into dock 5.": ["backs"],
        "Box falls from shelf.": ["falls"],
        "dance class or exercise video": [],
    }
    parses = load_parser(NegativesConfig()).parse(list(cases))
    assert {parse.caption: [span.text for span in parse.actions] for parse in parses} == cases


def test_in_a_paragraph_the_slots_are_what_someone_does():
    parse = tag(
        "The video opens on a shed lit by a lamp. The camera pans slowly, framing a man wearing a cap. "
        "He saws a plank, then sands it. The lighting is soft, creating a calm mood."
    )
    assert [span.text for span in slots(parse, "action")] == ["saws", "sands"]
    assert [span.text for span in slots(tag("the camera pans left"), "action")] == ["pans"]


def test_parse_names_a_particle_that_follows_the_object(cli, tmp_path):
    result = cli("parse", write_captions(tmp_path / "a.jsonl", ["she picks it up"]), "--parser", "rules")
    assert read_lines(result.out)[0]["actions"] == [{"text": "picks", "start": 4, "end": 9, "particle": "up"}]


def test_objects_are_the_heads_of_noun_phrases():
    found = tag("a young woman throws tennis balls at the wall").objects
    assert [(span.lemma, span.form) for span in found] == [("woman", "NN"), ("ball", "NNS"), ("wall", "NN")]


WORDS = st.sampled_from(
    ["a", "man", "is", "picks", "up", "running", "and", "to", "cut", "dogs", "by", ",", "he's"]
)


@given(st.lists(WORDS | st.text(max_size=4)).map(" ".join))
def test_spans_are_exact_and_apart(caption):
    parse = tag(caption)
    spans = sorted([*parse.actions, *parse.objects], key=lambda span: span.start)
    assert all(caption[span.start : span.end] == span.text for span in spans)
    assert all(a.end <= b.start for a, b in zip(spans, spans[1:]))  # noqa: B905, RUF007
    assert not {span.lemma for span in parse.actions} & {"be", "have"}


def test_f1_against_amr(shared):
    graphs = penman.load(shared / "data/amr/captions.amr")
    assert action_f1(graphs[len(graphs) // 2 :])[2] >= 0.92


def test_the_tables_are_read_as_lemminflect_reads_them():
    for verb in lexicon.synonyms():
        for form in lexicon.VERB_FORMS:
            expected = lemminflect.getInflection(verb, form, inflect_oov=False)
            if lexicon.is_known(verb) and lexicon.inflect(verb, "VBG"):
                assert lexicon.inflect(verb, form) in expected, (verb, form)
    assert sum(lexicon.inflect(verb, "VBG") is None for verb in lexicon.synonyms() if " " not in verb) < 5


def test_parse_gives_one_row_for_each_caption(cli, tmp_path):
    captions = [
        "a dog runs",
        "",
        "ein Hund läuft über die Wiese",
        "a red car",
        "a man runs " * 200,
        "a cat sleeps",
    ]
    result = cli("parse", write_captions(tmp_path / "a.jsonl", captions))
    rows = read_lines(result.out)
    assert [row["caption"] for row in rows] == [caption.strip() for caption in captions]
    assert rows[-1]["actions"] == [{"text": "sleeps", "start": 6, "end": 12}]
    assert all(f"1 {cause}" in result.err for cause in ("empty", "not English", "no verb", "too long"))
