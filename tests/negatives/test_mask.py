import pytest
import torch

from feint.config.negatives import NegativesConfig
from feint.errors import InputError
from feint.negatives.candidates import NATURAL
from feint.negatives.generators.mask import MaskGenerator
from feint.negatives.generators.word_table import WordTable
from feint.negatives.masked_model import MaskedModel
from feint.negatives.parsers.tagger import tag
from feint.negatives.selection.census import Census
from feint.text import lexicon
from tests.negatives.conftest import MASKED_MODEL

MODELS = [
    MASKED_MODEL,
    "FacebookAI/roberta-base",
    pytest.param("FacebookAI/xlm-roberta-base", marks=pytest.mark.slow),
]


@pytest.fixture(scope="module", params=MODELS)
def generator(request):
    return MaskGenerator(NegativesConfig(model=request.param))


def fills(generator, caption, corpus=()):
    """The new words, the likeliest first."""
    (proposal,) = generator.propose([tag(caption)], Census([tag(other) for other in corpus]))
    return [each.replacement for each in sorted(proposal.candidates, key=lambda each: -each.score)]


def test_logits_are_those_of_the_whole_model(generator):
    model = MaskedModel(generator.settings.model_name, half="never")
    texts = [
        model.masked("a man is cooking", 9, 16),
        model.masked("a dog runs and barks", 6, 10),
        model.masked("dogs run to a man", 5, 8),
    ]
    seen = []
    for rows, logits in model.logits(texts):
        for row, ours in zip(rows, logits, strict=True):
            inputs = model.tokenizer(texts[row], return_tensors="pt").to(model.model.device)
            with torch.no_grad():
                whole = model.model(**inputs).logits[inputs.input_ids == model.tokenizer.mask_token_id]
            torch.testing.assert_close(ours, whole[0], atol=1e-3, rtol=1e-4)
        seen += rows
    assert sorted(seen) == [0, 1, 2]


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("a man is holding a ball", {"throwing", "juggling", "dribbling"}),
        ("a man picks up a ball", {"throws", "juggles", "dribbles"}),
        ("a man HELD a ball", {"THREW", "JUGGLED", "DRIBBLED"}),
        ("a ball is held by a man", {"thrown", "juggled", "dribbled"}),
    ],
)
def test_fills_are_inflected_whole_words_of_any_number_of_pieces(generator, caption, expected):
    verb = tag(caption).actions[0].text
    found = fills(generator, caption, [caption.replace(verb, new) for new in expected] * 2)
    assert expected <= set(found)
    assert all(lexicon.readings(word.lower().split()[0], "VB") for word in found)
    assert max(map(len, generator.model.pieces([word.lower() for word in expected]))) > 1


def test_a_verb_of_several_pieces_is_ranked_by_its_meaning(generator):
    table = WordTable(generator.model, ["chop", "sneeze", "yawn", "run", "read"], lexicon.VERB_FORMS)
    ((_, logits),) = generator.model.logits(
        [generator.model.masked("the chef cuts the onions with a knife", 9, 13)]
    )
    assert table.scores(logits, ["VBZ"])[0, :3].argmax() == 0


@pytest.mark.parametrize(
    ("caption", "wanted", "unwanted"),
    [
        ("close the microwave", "open the microwave", "discuss the microwave"),
        ("remove the pen from the cup", "put the pen in the cup", "put the pen on the cup"),
        ("take the book from the table", "put the book on the table", "put the book in the table"),
        ("a person does jumping jacks", "a person does squats", "a person performs jumping jacks"),
        ("she picks it up", "she puts it down", "she drops it up"),
        ("a man is playing the guitar", "a man is tuning the guitar", "a man is eating the guitar"),
    ],
)
def test_what_is_proposed_suits_the_things(generator, caption, wanted, unwanted):
    if "xlm" in generator.settings.model_name:  # it ranks the guitar's verbs otherwise
        wanted = wanted.replace("tuning", "carrying")
    (proposal,) = generator.propose([tag(caption)], Census([]))
    texts = [
        edit.text(caption) for edit in proposal.candidates if edit.is_contrast or edit.score >= NATURAL - 2
    ]
    assert wanted in texts and unwanted not in texts


def test_what_the_corpus_does_with_the_same_thing_comes_first(generator):
    assert fills(generator, "wash wok", ["season wok", "season wok", "oil wok", "slice onion"])[0] == "season"


def test_a_mask_token_in_a_caption_is_no_second_mask(generator):
    mask = generator.model.tokenizer.mask_token
    assert generator.model.masked(f"a {mask} runs", len(mask) + 3, len(mask) + 7).count(mask) == 1


def test_unfiltered_fills_are_the_pipelines_top_words():
    from transformers import pipeline

    generator = MaskGenerator(NegativesConfig(model=MASKED_MODEL, selection=False))
    reference = pipeline("fill-mask", model=generator.model.model, tokenizer=generator.model.tokenizer)
    words = [fill["token_str"] for fill in reference("a woman is [MASK] a cake.", top_k=30)]
    assert (
        fills(generator, "a woman is baking a cake")[:10]
        == [w for w in words if w != "baking" and lexicon.is_known(w)][:10]
    )


@pytest.mark.parametrize(
    "name", ["sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2", "./absent/model/x"]
)
def test_a_model_that_fills_no_masks_is_refused(name):
    with pytest.raises(InputError, match=name):
        MaskedModel(name)
