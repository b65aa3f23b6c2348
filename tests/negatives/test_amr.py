import json

import penman
import pytest

from feint.config.negatives import NegativesConfig
from feint.negatives.parsers.alignment import align
from feint.negatives.parsers.amr import AmrParser
from tests.negatives.conftest import read_lines, write_captions


def spans(found):
    return [(span.text, span.start) for span in found]


def test_phrasal_and_repeated_verbs_get_their_own_characters():
    graph = """(a / and :op1 (p / pick-up-04 :ARG0 (c / cook) :ARG1 (v / vase))
                        :op2 (q / pick-01 :ARG0 c :ARG1 (f / flower)) :op3 (k / cook-01 :ARG0 c))"""
    parse = align("A cook picks flowers, picks up a vase and cooks", graph)
    assert spans(parse.actions) == [("picks", 7), ("picks up", 22), ("cooks", 42)]
    assert spans(parse.objects) == [("cook", 2), ("flowers", 13), ("vase", 33)]


def test_inverted_roles_count_and_colours_do_not():
    parse = align("a green dog running", "(d / dog :ARG0-of (r / run-02) :ARG1-of (g / green-02))")
    assert (spans(parse.actions), spans(parse.objects)) == ([("running", 12)], [("dog", 8)])


@pytest.mark.parametrize(
    "graph",
    [
        None,
        "",
        "(r / run-02 :ARG0",
        "(r / )",
        "(r / run-02 :ARG0 (r / dog))",
        "(s / sing-01)",
        "(a :x " * 9999,
    ],
    ids=lambda graph: str(graph)[:30],
)
def test_invalid_graphs(graph):
    assert align("a dog runs", graph).problem == "invalid graph"


def test_a_bad_or_missing_graph_shifts_no_row(cli, tmp_path):
    graphs = tmp_path / "graphs.amr"
    graphs.write_text(
        "# ::snt a dog runs\n(r / run-02 :ARG0 (d /\n\n"
        "# ::id 2 ::snt a cat sleeps\n(s / sleep-01 :ARG0 (c / cat))\n"
    )
    captions = write_captions(tmp_path / "a.jsonl", ["a dog runs", "a bird sings", "a cat  sleeps"])
    result = cli("parse", captions, "--amr-graphs", graphs)
    assert [row["actions"] for row in read_lines(result.out)] == [
        [],
        [],
        [{"text": "sleeps", "start": 7, "end": 13}],
    ]
    assert "1 invalid graph" in result.err and "1 no graph" in result.err


def test_extraction_from_real_graphs(cli, shared):
    rows = read_lines(cli("parse", shared / "data/amr/captions.amr").out)
    assert len(rows) == 1141
    assert sum(bool(row["actions"] and row["objects"]) for row in rows) > 0.95 * len(rows)
    rows += read_lines(cli("parse", shared / "data/amr/little_prince.amr").out)
    assert len(rows) == 1141 + 1562
    for row in rows:
        assert all(
            row["caption"][s["start"] : s["end"]] == s["text"] for s in row["actions"] + row["objects"]
        )


@pytest.mark.parametrize(
    "options", [["--parser", "amr"], ["--amr-model", "nowhere"], ["--amr-graphs", "nothing"]]
)
def test_missing_amr_inputs_stop_before_any_work(cli, tmp_path, options):
    source = write_captions(tmp_path / "a.jsonl", ["a dog runs"])
    result = cli("negatives", source, "--out", tmp_path / "out", *options)
    assert result.status == 2 and "amr_" in result.err
    assert not (tmp_path / "out").exists()


def train_parser(graphs, folder):
    """A tiny T5 that learns these graphs by heart, saved as amrlib saves its models."""
    import torch
    from amrlib.models.parse_xfm.penman_serializer import PenmanSerializer
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast, T5Config, T5ForConditionalGeneration

    sentences = [graph.metadata["snt"] for graph in graphs]
    targets = [PenmanSerializer(penman.encode(graph)).get_graph_string() for graph in graphs]
    words = ["<pad>", "</s>", "<unk>", *sorted(set(" ".join(sentences + targets).split()))]
    backend = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", eos_token="</s>", unk_token="<unk>"
    )
    torch.manual_seed(0)
    sizes = {"d_model": 48, "d_kv": 12, "d_ff": 96, "num_layers": 1, "num_heads": 4, "dropout_rate": 0.0}
    model = T5ForConditionalGeneration(T5Config(vocab_size=len(words), decoder_start_token_id=0, **sizes))
    inputs, labels = (tokenizer(texts, padding=True, return_tensors="pt") for texts in (sentences, targets))
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(200):
        optimizer.zero_grad()
        model(inputs.input_ids, inputs.attention_mask, labels=labels.input_ids).loss.backward()
        optimizer.step()
    model.config.task_specific_params = {
        "parse_amr": {"model_name_or_path": str(folder), "max_in_len": 40, "max_out_len": 60}
    }
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    # A folder from someone else must not choose what is imported.
    (folder / "amrlib_meta.json").write_text(
        json.dumps({"inference_module": "absent", "inference_class": "X"})
    )


def test_inference_through_amrlib_is_right_and_cached(shared, tmp_path, monkeypatch):
    pytest.importorskip("amrlib")
    graphs = penman.load(shared / "data/amr/captions.amr")[:24:3]
    train_parser(graphs, tmp_path / "model")
    captions = [graph.metadata["snt"] for graph in graphs]
    settings = NegativesConfig(amr_model=tmp_path / "model")
    parses = AmrParser(settings).parse([*captions, "", "the zebra yawns"])
    assert parses[:-2] == [align(graph.metadata["snt"], penman.encode(graph)) for graph in graphs]
    assert spans(parses[0].actions) == [("taking off", 11)]
    assert [parse.problem for parse in parses[-2:]] == ["empty", "invalid graph"]

    monkeypatch.setattr(AmrParser, "_model", None)
    assert AmrParser(settings).parse(captions) == parses[:-2]
