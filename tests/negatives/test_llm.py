import socket
import threading

import pytest

from feint.config.negatives import ChatConfig
from feint.errors import InputError
from feint.llm import ChatClient, Reply
from tests.negatives.conftest import completion

KEY = "test-key-0123456789"


def ask(server, prompts, model="m", **settings):
    client = ChatClient(model, ChatConfig(endpoint=server.url, **settings))
    return client.complete([[{"role": "user", "content": prompt}] for prompt in prompts])


def test_replies_are_validated(server):
    answers = {
        "fine": completion(" yes "),
        "empty": completion(""),
        "null": completion(None),
        "cut": completion("a man is", "length"),
        "reasoned": completion("<think>hmm</think>\nyes"),
        "only reasoned": completion("<think>hmm"),
        "malformed": (200, {}, {"choices": []}),
        "refused": (400, {}, {"error": "too long"}),
    }
    server.answer = answers.get
    empty, failed = Reply("", "empty reply"), Reply("", "request failed")
    assert ask(server, answers) == [
        Reply("yes"),
        empty,
        empty,
        Reply("", "cut-off reply"),
        Reply("yes"),
        empty,
        failed,
        Reply("", "request refused"),
    ]


def test_a_rerun_pays_only_for_what_changed(server, tmp_path):
    server.answer = completion
    assert [reply.text for reply in ask(server, ["a", "b", "a"])] == ["a", "b", "a"]
    with next((tmp_path / "cache").rglob("*.jsonl")).open("a") as file:
        file.write('["cut short by a ki')
    ask(server, ["b", "a", "c"])
    assert len(server.requests) == 3
    ask(server, ["a"], model="other")
    ask(server, ["a"], temperature=1)
    assert len(server.requests) == 5


def test_requests_are_concurrent(server):
    together = threading.Barrier(4, timeout=20)

    def answer(prompt):
        if prompt != "first":
            together.wait()
        return completion(prompt)

    server.answer = answer
    assert [reply.text for reply in ask(server, ["first", *"abcd"], concurrency=4, retries=0)] == [
        "first",
        *"abcd",
    ]


def test_retries_are_bounded_and_wait_as_told(server):
    server.answer = lambda prompt: (429, {"Retry-After": 1}, {}) if prompt == "busy" else completion(prompt)
    assert ask(server, ["a", "busy", "b"], retries=1) == [Reply("a"), Reply("", "request failed"), Reply("b")]
    first, second = [
        request["time"] for request in server.requests if request["messages"][0]["content"] == "busy"
    ]
    assert second - first >= 0.99  # the client's own first delay is half a second


def test_a_server_that_dies_stops_the_job_and_keeps_the_replies(server):
    prompts = [str(n) for n in range(200)]
    server.answer = lambda prompt: completion(prompt) if int(prompt) < 5 else (500, {}, {})
    with pytest.raises(InputError, match="does not answer"):
        ask(server, prompts, retries=0)
    assert len(server.requests) < 50
    server.answer, server.requests = completion, []
    assert [reply.text for reply in ask(server, prompts[:10])] == prompts[:10]
    assert len(server.requests) == 5


def test_refusals_cost_one_request_each_unless_nothing_is_ever_answered(server):
    server.answer = lambda prompt: completion(prompt) if prompt == "fine" else (400, {}, {})
    with pytest.raises(InputError, match="refused"):
        ask(server, ["a", "b"])
    replies = ask(server, ["fine", *map(str, range(30))])
    assert replies == [Reply("fine"), *[Reply("", "request refused")] * 30]


def test_a_rejected_key_stops_at_once_and_is_not_repeated(server, monkeypatch):
    monkeypatch.setenv("FEINT_API_KEY", KEY)
    server.answer = lambda prompt: (401, {}, {"error": f"bad key {KEY}"})
    with pytest.raises(InputError, match="FEINT_API_KEY") as error:
        ask(server, list("abcdef"))
    assert [request["key"] for request in server.requests] == [f"Bearer {KEY}"]
    assert KEY not in str(error.value)


def test_keys_reach_no_file_and_no_other_server(server, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-another-service")
    server.answer = lambda prompt: completion(f"your key is {KEY}")
    ask(server, ["a"], model="keyless")
    assert "another" not in server.requests[0]["key"]
    monkeypatch.setenv("FEINT_API_KEY", KEY)
    ChatClient("m", ChatConfig(endpoint=server.url), tmp_path / "keyed").complete(
        [[{"role": "user", "content": "a"}]]
    )
    (saved,) = (tmp_path / "keyed").rglob("*.jsonl")
    assert KEY not in saved.read_text()
    with pytest.raises(InputError, match="no password"):
        ChatConfig(endpoint=server.url.replace("//", f"//user:{KEY}@"))


def test_image_parts_pass_through(server):
    server.answer = lambda parts: completion(parts[1]["type"])
    parts = [{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    assert ask(server, [parts]) == [Reply("image_url")]


def test_an_absent_server_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # bound but not listening
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        with pytest.raises(InputError, match="no connection"):
            ChatClient("m", ChatConfig(endpoint=url, retries=0)).check()


def test_without_an_endpoint_the_model_is_local_whatever_other_tools_have_set(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    monkeypatch.setattr("openai.OpenAI", lambda **_: pytest.fail("captions would leave the machine"))
    with pytest.raises(InputError, match="local chat model"):
        ChatClient(str(tmp_path), ChatConfig(), tmp_path).complete([[{"role": "user", "content": "Hi"}]])


def refusal(message, status=400, **details):
    return status, {}, {"error": {"message": message, **details}}


def test_a_reasoning_models_parameters_are_learnt_from_its_refusals(server):
    def answer(prompt):
        asked = server.requests[-1]
        if "max_tokens" in asked:
            return refusal(
                "Use 'max_completion_tokens' instead.", param="max_tokens", code="unsupported_parameter"
            )
        return (
            refusal("'temperature' does not support 0", param="temperature")
            if "temperature" in asked
            else completion(prompt)
        )

    server.answer = answer
    assert ask(server, "abc", max_reply_tokens=99) == [Reply("a"), Reply("b"), Reply("c")]
    assert len(server.requests) == 5 and server.requests[-1]["max_completion_tokens"] == 99


def test_other_servers_get_the_limit_under_its_old_name_and_never_one_token(server):
    server.answer = completion
    ChatClient("m", ChatConfig(endpoint=server.url)).check()
    assert server.requests[0]["max_tokens"] == 512 and "max_completion_tokens" not in server.requests[0]


@pytest.mark.parametrize("text", [None, "<think>Let me see"])
def test_a_limit_that_reasoning_uses_up_stops_the_job(server, text):
    server.answer = lambda prompt: completion(text, "length")
    with pytest.raises(InputError, match="max_reply_tokens"):
        ChatClient("m", ChatConfig(endpoint=server.url)).check()
    for _ in range(2):  # the saved replies do not hide it from a rerun
        with pytest.raises(InputError, match="max_reply_tokens"):
            ask(server, map(str, range(100)))
    assert len(server.requests) < 25


@pytest.mark.parametrize("answered", [0, 3])
def test_a_400_for_every_request_is_no_fault_of_a_caption(server, answered):
    server.answer = lambda p: (
        completion(p) if len(server.requests) <= answered else refusal("credit is too low")
    )
    with pytest.raises(InputError, match="credit is too low"):
        ask(server, map(str, range(100)), concurrency=1)
    assert len(server.requests) == answered + 2


def test_an_exhausted_quota_is_final(server):
    server.answer = lambda prompt: refusal("You exceeded your quota", 429, code="insufficient_quota")
    with pytest.raises(InputError, match="quota"):
        ask(server, "abc")
    assert len(server.requests) == 1


def test_filtered_replies_are_cut_off_and_parts_are_joined(server):
    parts = [
        {"type": "thinking", "thinking": "hmm"},
        {"type": "text", "text": "a "},
        {"type": "text", "text": "b"},
    ]
    server.answer = {"parts": completion(parts), "filtered": completion("a ju", "content_filter")}.get
    assert ask(server, ["parts", "filtered"]) == [Reply("a b"), Reply("", "cut-off reply")]
