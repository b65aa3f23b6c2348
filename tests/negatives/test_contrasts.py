import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feint.negatives.generators.contrasts import contrasts
from feint.negatives.parsers.tagger import tag
from feint.text import lexicon
from feint.text.opposites import opposites


def edits(caption):
    return {edit.text(caption): edit for edit in contrasts(tag(caption))}


def true_when(playback, caption):
    return [text for text, edit in edits(caption).items() if playback in edit.true_when]


@pytest.mark.parametrize(
    ("caption", "kind", "negative"),
    [
        ("close the microwave", "opposite", "open the microwave"),
        ("Putting a coin into a jar", "opposite", "Taking a coin out of a jar"),
        ("she picks it up", "opposite", "she puts it down"),
        ("#C C turns the tap on", "opposite", "#C C turns the tap off"),
        ("Truck backs into dock 5.", "opposite", "Truck backs out of dock 5."),
        ("a baby crawls toward a toy", "direction", "a baby crawls away from a toy"),
        ("a man climbs up the ladder", "direction", "a man climbs down the ladder"),
        ("he lifts a tire, then inflates it", "order", "he inflates a tire, then lifts it"),
        ("she waves before leaving", "order", "she waves after leaving"),
    ],
)
def test_kinds(caption, kind, negative):
    assert edits(caption)[negative].kind == kind


@pytest.mark.parametrize(
    "caption",
    [
        "a man walks down the street",
        "a girl jumps up and down",
        "a man takes a picture",
        "he does not open the door",
        "a man sings and dances",
        "she walks right into the wall",
        "he looks left and right",
    ],
)
def test_no_contrast_where_it_could_be_true_or_is_no_english(caption):
    assert not [text for text in edits(caption) if "out of the wall" not in text]


@pytest.mark.parametrize(
    ("caption", "backwards"),
    [
        ("Open the top drawer on the left", "Close the top drawer on the left"),
        ("the red ball rises over the grass", "the red ball falls over the grass"),
        ("Move a packet from the basket to the counter", "Move a packet from the counter to the basket"),
        (
            "Take the pen out of the cup and put it on the table",
            "Take the pen off the table and put it in the cup",
        ),
        ("Pick up the pen and put it in the cup", "Take the pen out of the cup and put it down"),
        ("Slide the box to the left, then open it", "Close the box, then slide it to the right"),
        (
            "Open the drawer, put the pen in the cup and close the drawer",
            "Open the drawer, take the pen out of the cup and close the drawer",
        ),
        ("Open the tap and then close it", None),  # the same both ways
        ("Open the jar and stir the soup", None),
        ("Fold the towel from right to left", None),
        ("a man opens the door while a dog runs", None),
        ("a man walks to the left", None),
        ("Push the box to the left", None),
        ("The keeper rolls it out to the left back", None),
        ("Pretending to pick a bottle up", None),
        ("the door is closed", None),
        ("a woman is sitting down", None),
        ("a man is sitting on a chair", None),
        ("After lunch he opens the door", None),
    ],
)
def test_only_the_whole_caption_played_backwards_is_marked_reversed(caption, backwards):
    assert true_when("reversed", caption) == ([backwards] if backwards else [])


@pytest.mark.parametrize(
    ("caption", "mirrored"),
    [
        ("Move the bottle on the left to the right", "Move the bottle on the right to the left"),
        ("turn the knob clockwise with the left hand", "turn the knob counterclockwise with the right hand"),
        ("Vehicle turns left into car park.", "Vehicle turns right into car park."),
        ("a man left the room by the right door", "a man left the room by the left door"),
        ("move the cup to the left right now", None),
        ("he picks the right answer", None),
        ("Move the cup forward", None),
    ],
)
def test_mirrored_exchanges_every_side(caption, mirrored):
    assert true_when("mirrored", caption) == ([mirrored] if mirrored else [])


STEPS = {
    "put the {} in the box": ("box", "enters"),
    "take the {} out of the box": ("box", "leaves"),
    "put the {} on the shelf": ("shelf", "enters"),
    "take the {} off the shelf": ("shelf", "leaves"),
    "move the {} to the left": ("left", "enters"),
    "move the {} to the right": ("left", "leaves"),
    "open the {}": ("open", "enters"),
    "close the {}": ("open", "leaves"),
}


def events(caption):
    """An independent reading: which thing enters or leaves which state, in order."""
    found = []
    for part in caption.split(", then "):
        for step, event in STEPS.items():
            if match := re.fullmatch(step.format(r"(\w+)"), part):
                found.append((match[1], *event))
    return found


@given(st.lists(st.sampled_from(list(STEPS)), min_size=1, max_size=3))
def test_a_reversed_caption_tells_the_events_of_the_clip_played_backwards(steps):
    caption = ", then ".join(
        step.format(thing) for step, thing in zip(steps, ["jar", "tin", "bag"], strict=False)
    )
    undone = [
        (thing, state, {"enters": "leaves", "leaves": "enters"}[way]) for thing, state, way in events(caption)
    ]
    (backwards,) = true_when("reversed", caption)
    assert events(backwards) == undone[::-1]


WORDS = "put take move opens it them the cup left right to from in out of up and then , . not #C İ before"


@given(st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=3), max_size=12).map(" ".join))
def test_edits_are_exact_and_each_mark_is_given_once(caption):
    found = contrasts(tag(caption))
    assert all(0 <= edit.start < edit.end <= len(caption) and edit.text(caption) != caption for edit in found)
    assert all(len(true_when(playback, caption)) <= 1 for playback in ("reversed", "mirrored"))


def test_every_verb_of_the_tables_can_be_inflected():
    verbs = {line.opposite.verb for lines in opposites().values() for line in lines}
    verbs |= {
        name.split()[0]
        for (section, _), names in lexicon.alternatives().items()
        for name in names
        if section != "by activity"
    }
    assert [
        verb for verb in sorted(verbs) if not all(lexicon.inflect(verb, f) for f in lexicon.VERB_FORMS)
    ] == []


def test_robot_instructions_get_their_opposites(shared):
    rows = list(map(json.loads, (shared / "data/droid/opposites.jsonl").read_text().splitlines()))
    assert sum(row["counterfactual"] in edits(row["caption"]) for row in rows) >= 0.9 * len(rows)
