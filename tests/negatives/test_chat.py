import pytest

from feint.config.negatives import ChatConfig, NegativesConfig
from feint.data.shards.dataset import Dataset
from feint.errors import InputError
from feint.llm import ChatClient, Reply
from feint.negatives.candidates import Vocabulary, from_rewrite
from feint.negatives.generators.chat import ChatGenerator
from feint.negatives.parsers.tagger import tag
from feint.negatives.preflight import preflight
from tests.negatives.conftest import completion, read_lines, write_captions
from tests.served_model import served_model

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Two boys sing to a dog.", "two boys sing to a dog"),
        ('"two boys run from a dog"', "two boys run from a dog"),
        ("two boys wash a dog", "two boys wash a dog"),
        ("I cannot help", None),
        ("Sure! two boys sing to a dog", None),
        ("two boys sing to a dog (changed the verb)", None),
        ("two boys talk to a cat", None),
        ("Here are ten rewrites:", None),
    ],
)
def test_only_edits_of_an_action_are_taken(line, expected):
    caption = "two boys talk to a dog"
    edit = from_rewrite(tag(caption), line)
    assert (edit and edit.text(caption)) == expected


def options(server, tmp_path):
    prompt = tmp_path / "prompt.txt"
    prompt.write_text("$caption")
    return ["--generator", "chat", "--model", "m", "--chat.endpoint", server.url, "--prompt", prompt]


def test_each_bad_reply_costs_one_caption_and_selection_applies(cli, server, tmp_path):
    words = ["singing", "talked", "speaking", "happy", "singing", "cooking", "using"]
    answers = {
        "a man is talking": completion(
            "Sure, here you go:\n" + "\n".join(f"1. a man is {word}" for word in words)
        ),
        "a chef is cooking": completion(""),
        "a dog runs": completion("a dog sw", "length"),
        "a $cat sleeps": completion("I would be happy to help with that!"),
        "a bird flies": (400, {}, {}),
    }
    server.answer = answers.get
    first, second, *rest = answers
    source = write_captions(tmp_path / "a.jsonl", [[first, second], *rest])
    result = cli("negatives", source, "--out", tmp_path / "out.jsonl", *options(server, tmp_path))
    rows = read_lines((tmp_path / "out.jsonl").read_text())
    assert [row["counterfactual"] for row in rows] == [["a man is singing"], [], [], [], []]
    counts = {cause.strip(): n for cause, _, n in (line.rpartition(" ") for line in result.out.splitlines())}
    skipped = ["empty reply", "cut-off reply", "chatty reply", "request refused"]
    rejected = [
        "same verb",
        "synonym",
        "not a verb",
        "duplicate",
        "vague word",
        "named by the clip's captions",
    ]
    assert {cause: counts.get(cause) for cause in skipped + rejected} == dict.fromkeys(
        skipped + rejected, "1"
    )
    assert len(server.requests) == 6  # the refusal is checked with a request that was taken
    assert "1 requests" in cli("negatives", source, "--dry-run", *options(server, tmp_path)).out


def test_every_kind_is_recorded_and_a_paraphrase_is_kept_apart(cli, server, tmp_path):
    server.answer = {
        "Slide the box to the left, then open it": completion(
            "action: Kick the box to the left, then open it\n"
            "**opposite**: close the box, then slide it to the right.\n"
            "action: Slide the box to the right, then open it\n"
            "order: Open the box, then slide it to the left\n"
            "same: Slide the box to the left and open it afterwards"
        ),
        "squidge the bag": completion("action: shake the bag\nsame: squidge the bag"),
    }.get
    source = write_captions(tmp_path / "a.jsonl", list(server.answer.__self__))
    cli("negatives", source, "--out", tmp_path / "out.jsonl", *options(server, tmp_path))
    box, bag = read_lines((tmp_path / "out.jsonl").read_text())
    assert list(zip(box["kind"], box["true_when"], box["counterfactual"], strict=True)) == [
        ("opposite", ["reversed"], "Close the box, then slide it to the right"),
        ("direction", ["mirrored"], "Slide the box to the right, then open it"),
        ("order", [], "Open the box, then slide it to the left"),
        ("action", [], "Kick the box to the left, then open it"),
    ]
    assert box["paraphrase"] == ["Slide the box to the left and open it afterwards"]
    assert bag["counterfactual"] == ["shake the bag"] and "paraphrase" not in bag


@pytest.mark.parametrize(
    ("line", "is_kept"),
    [
        ("she places the cup on the rack", True),
        ("She puts the cup on the rack.", False),
        ("she puts the cup on the table", False),
        ("she throws the cup on the rack", False),
        ("she takes the cup off the rack", False),
        ("she puts the cup on the rack, then washes it", False),
    ],
)
def test_a_paraphrase_keeps_the_things_and_the_events(server, line, is_kept):
    server.answer = lambda prompt: completion(f"same: {line}")
    generator = ChatGenerator(
        NegativesConfig(generator="chat", model="m", chat=ChatConfig(endpoint=server.url))
    )
    (proposal,) = generator.propose([tag("she puts the cup on the rack")], Vocabulary())
    assert proposal.paraphrases == [line] * is_kept


def test_no_refusal_or_filtered_reply_is_stored_even_without_selection(cli, server, tmp_path):
    server.answer = {
        "juggling": completion("I cannot help"),
        "a toddler crawls": completion("a toddler sleeps\na toddler ju", "content_filter"),
    }.get
    source, out = (
        write_captions(tmp_path / "a.jsonl", ["juggling", "a toddler crawls"]),
        tmp_path / "out.jsonl",
    )
    result = cli("negatives", source, "--out", out, "--selection", "false", *options(server, tmp_path))
    assert [row["counterfactual"] for row in read_lines(out.read_text())] == [[], []]
    assert "chatty reply" in result.out and "cut-off reply" in result.out


def test_a_corpus_with_failed_requests_is_unfinished_and_a_rerun_sends_only_those(cli, server, tmp_path):
    def answer(caption):
        return completion(caption.rpartition(" ")[0] + " swims")

    server.answer = lambda caption: (500, {}, {}) if "cat" in caption else answer(caption)
    source, out = write_captions(tmp_path / "a.jsonl", ["a bird flies", "a cat sleeps"]), tmp_path / "out"
    command = ["negatives", source, "--out", out, "--chat.retries", 0, *options(server, tmp_path)]
    failed = cli(*command)
    assert failed.status == 2 and "1 of 2 requests" in failed.err and not Dataset(out).corpora
    server.answer, server.requests = answer, []
    assert "2 negatives for 2 of 2" in cli(*command).out
    assert [request["messages"][0]["content"] for request in server.requests] == ["a cat sleeps"]


def test_a_dry_run_sends_and_writes_nothing(cli, server, tmp_path):
    source = write_captions(tmp_path / "a.jsonl", ["a dog runs", "a dog runs", "a cat sleeps", "a red car"])
    result = cli("negatives", source, "--dry-run", "--out", tmp_path / "out", *options(server, tmp_path)[:-2])
    assert result.out.startswith("3 requests") and "prompt tokens" in result.out
    assert "Caption: a dog runs\nUp to 10" in result.out
    assert not server.requests and not (tmp_path / "out").exists()


def test_a_rejected_key_leaves_nothing_behind(cli, server, tmp_path):
    server.answer = lambda prompt: (401, {}, {})
    source = write_captions(tmp_path / "a.jsonl", ["a dog runs"])
    result = cli("negatives", source, "--out", tmp_path / "out.jsonl", *options(server, tmp_path))
    assert result.status == 2 and "rejected the key" in result.err
    assert not list(tmp_path.glob("*out*"))


def test_preflight_finds_a_wrong_model_and_a_bad_prompt(server, tmp_path):
    server.answer = lambda prompt: (404, {}, {})
    with pytest.raises(InputError, match="knows no model m"):
        preflight(NegativesConfig(generator="chat", model="m", chat=ChatConfig(endpoint=server.url)))
    (tmp_path / "prompt.txt").write_text("Rewrite $captoin")
    with pytest.raises(InputError, match=r"must hold \$caption"):
        preflight(NegativesConfig(generator="chat", model="m", prompt=tmp_path / "prompt.txt"))


QUESTIONS = [
    [{"role": "user", "content": text}]
    for text in ("What is the capital of France? Be brief.", "Tell a long story.")
]


def check_real_replies(settings):
    answer, story = ChatClient(CHAT_MODEL, settings).complete(QUESTIONS)
    assert "Paris" in answer.text
    assert story == Reply("", "cut-off reply")


def test_a_local_model():
    check_real_replies(ChatConfig(max_reply_tokens=12))


@pytest.mark.slow
def test_a_real_server(cli, tmp_path):
    with served_model(CHAT_MODEL) as endpoint:
        check_real_replies(ChatConfig(endpoint=endpoint, max_reply_tokens=12, retries=0))
        source = write_captions(tmp_path / "a.jsonl", ["a dog runs on the beach"])
        chat = ["--generator", "chat", "--model", CHAT_MODEL, "--chat.endpoint", endpoint]
        chat += ["--chat.max_reply_tokens", 24]
        assert cli("negatives", source, "--out", tmp_path / "out.jsonl", *chat).status == 0
        assert cli("negatives", source, "--dry-run", *chat).out.startswith("0 requests")
