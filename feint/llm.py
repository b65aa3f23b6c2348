"""The one chat client: any OpenAI-compatible endpoint, or a transformers model in this process."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from more_itertools import chunked

from feint.config.negatives import ChatConfig
from feint.device import compute_dtype
from feint.errors import InputError
from feint.files import digest
from feint.fingerprints import model_digest
from feint.journal import Journal, cache_folder
from feint.progress import note, track
from feint.text_models import load_text_model, loading

Messages = Sequence[Mapping[str, Any]]
"""One conversation in the OpenAI layout. For an endpoint, `content` may be a list of text and image parts."""

FAILED = "request failed"
REFUSED = "request refused"
CUT_OFF = "cut-off reply"
LOCAL = "local chat model (no endpoint is set)"
MAX_FAILURES_IN_A_ROW = 20
MAX_SPENT_REPLIES = 5
"""So many replies that end before their answer begins, and no other, show that the limit is too low."""
GREETING = [{"role": "user", "content": "Reply with the word OK."}]


class Reply(NamedTuple):
    text: str
    problem: str = ""
    """Why there is no text: an empty reply, a cut-off reply, or a request that was refused or failed."""


class ChatClient:
    """Answers conversations concurrently, and never asks the same thing twice."""

    def __init__(self, model: str, settings: ChatConfig, cache: Path | None = None) -> None:
        self.model, self.settings = model, settings
        # The endpoint is no part of the key: on a cluster the same model moves from node to node.
        is_folder = not settings.endpoint and Path(model).is_dir()
        name = digest(
            [
                model_digest(Path(model)) if is_folder else model,
                settings.temperature,
                settings.max_reply_tokens,
            ]
        )
        self.journal = Journal(cache_folder(cache) / "replies" / name)
        self._failures_in_a_row = 0
        self._answered: Messages | None = None
        """A conversation that the server took."""
        self._refused: set[str] = set()
        self._options = {"temperature": settings.temperature, "max_tokens": settings.max_reply_tokens}

    def unanswered(self, conversations: Sequence[Messages]) -> dict[str, Messages]:
        """The distinct conversations that have no saved reply, by key."""
        self.journal.refresh()
        return {
            key: messages
            for messages in conversations
            if (key := digest(messages)) not in self.journal.entries
        }

    def complete(self, conversations: Sequence[Messages]) -> list[Reply]:
        """One reply for each conversation, in order. A failed request is tried again by a later run."""
        if pending := self.unanswered(conversations):
            answers = (
                self._ask_endpoint(pending) if self.settings.endpoint else self._ask_local_model(pending)
            )
            for _ in track(answers, "Asking the chat model", len(pending), "requests"):
                self._require_room(MAX_SPENT_REPLIES)
        self._require_room(min(MAX_SPENT_REPLIES, max(len(conversations), 2)))
        keys = map(digest, conversations)
        return [
            Reply("", REFUSED) if key in self._refused else _validated(self.journal.entries.get(key))
            for key in keys
        ]

    def check(self) -> None:
        """Stop unless the endpoint takes the key and the settings, and answers within the limit."""
        answer, failure = self._request(GREETING)
        if failure:
            raise self._unusable(failure)
        if _is_spent(answer):
            raise self._no_room()

    def _require_room(self, least: int) -> None:
        answers = list(islice(self.journal.entries.values(), MAX_FAILURES_IN_A_ROW))
        if len(answers) >= least and all(map(_is_spent, answers)):
            raise self._no_room()

    def _no_room(self) -> InputError:
        return InputError(
            f"{self.model} reaches the limit of {self.settings.max_reply_tokens} tokens before it answers. "
            "A model's reasoning counts toward it: raise chat.max_reply_tokens to several thousand."
        )

    def _ask_endpoint(self, pending: Mapping[str, Messages]) -> Iterator[None]:
        waiting = iter(pending.items())
        running: set[Future[str]] = set()
        with ThreadPoolExecutor(self.settings.concurrency) as pool:
            while True:
                # Until one request succeeds they go singly, so a wrong key is sent once.
                room = (self.settings.concurrency if self._answered else 1) - len(running)
                running |= {pool.submit(self._ask_and_save, *request) for request in islice(waiting, room)}
                if not running:
                    break
                done, running = wait(running, return_when=FIRST_COMPLETED)
                for future in done:
                    failure = future.result()
                    healthy = not failure or (failure.startswith(REFUSED) and self.journal.entries)
                    self._failures_in_a_row = 0 if healthy else self._failures_in_a_row + 1
                    if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
                        raise self._unusable(failure)
                    yield
        if not self.journal.entries:
            raise self._unusable(failure)

    def _ask_and_save(self, key: str, messages: Messages) -> str:
        answer, failure = self._request(messages)
        self._refused.discard(key)
        if not failure:
            self.journal.save(key, answer)
            self._answered = messages
        elif failure.startswith(REFUSED):
            # Some servers answer 400 to a bad key or an empty account. Then they refuse anything.
            if control := self._request(self._answered or GREETING)[1]:
                raise self._unusable(control)
            self._refused.add(key)
        return failure

    def _request(self, messages: Messages) -> tuple[dict[str, Any], str]:
        """The answer, or why there is none. The client itself retries, after the server's Retry-After."""
        import openai

        options = self._options
        try:
            choice = self._client.chat.completions.create(
                model=self.model, messages=messages, **options
            ).choices[0]
            text = choice.message.content or ""
            if isinstance(text, list):
                text = "".join(part["text"] for part in text if part["type"] == "text")
            return {
                "text": self._without_key(text),
                "cut": choice.finish_reason in ("length", "content_filter"),
            }, ""
        except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
            raise InputError(
                f"{self.settings.endpoint} rejected the key (HTTP {error.status_code}). "
                f"Set ${self.settings.key_variable} to a valid one."
            ) from None
        except openai.NotFoundError:
            raise self._unusable(f"it knows no model {self.model}, or no such path") from None
        except openai.BadRequestError as error:
            if (accepted := _without_unsupported(options, str(error))) != options:
                self._options = accepted
                return self._request(messages)
            return {}, f"{REFUSED}: {self._without_key(str(error))[:300]}"
        except openai.OpenAIError as error:
            if type(error) is openai.APIConnectionError and not self._answered:
                raise self._unusable("no connection") from None
            if isinstance(error, openai.APIStatusError) and _is_unpaid(error.response):
                raise self._unusable("the account has no credit or quota left") from None
            return {}, self._without_key(str(error))[:300]
        except (AttributeError, LookupError, TypeError, ValueError):
            return {}, "its answer is no chat completion"

    def _unusable(self, cause: str) -> InputError:
        return InputError(
            f"{self.settings.endpoint} does not answer: {cause}. "
            "Check the server and the URL, then run again; replies so far are saved."
        )

    def _without_key(self, text: str) -> str:
        # Short keys are the dummies of local servers, and may be ordinary words.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text

    @cached_property
    def _key(self) -> str:
        key = os.environ.get(self.settings.key_variable, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"${self.settings.key_variable} holds characters that no key has. Set it again.")
        return key

    @cached_property
    def _client(self) -> Any:
        import openai

        return openai.OpenAI(
            base_url=self.settings.endpoint,
            api_key=self._key or "none",
            max_retries=self.settings.retries,
            timeout=self.settings.timeout_seconds,
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [_forbid_retry_if_unpaid]}),
        )

    def _ask_local_model(self, pending: Mapping[str, Messages]) -> Iterator[None]:
        import torch

        tokenizer, model = self._local_model
        temperature, size = self.settings.temperature, self.settings.concurrency
        sampling = {"do_sample": True, "temperature": temperature} if temperature else {"do_sample": False}
        stops = torch.tensor(
            model.generation_config.eos_token_id or tokenizer.eos_token_id, device=model.device
        )
        for batch in chunked(pending, size):
            inputs = tokenizer.apply_chat_template(
                [pending[key] for key in batch],
                add_generation_prompt=True,
                padding=True,
                return_tensors="pt",
                return_dict=True,
            ).to(model.device)
            outputs = model.generate(**inputs, max_new_tokens=self.settings.max_reply_tokens, **sampling)
            for key, ids in zip(batch, outputs[:, inputs["input_ids"].shape[1] :], strict=True):
                text = tokenizer.decode(ids, skip_special_tokens=True)
                self.journal.save(key, {"text": text, "cut": not torch.isin(ids, stops).any().item()})
                yield

    @cached_property
    def _local_model(self) -> tuple[Any, Any]:
        import torch

        is_fast = compute_dtype("anywhere") == torch.bfloat16
        tokenizer, model = load_text_model(
            "AutoModelForCausalLM", self.model, LOCAL, half_on_gpu=True, half_on_cpu=is_fast
        )
        with loading(self.model, LOCAL):
            tokenizer.get_chat_template()
        tokenizer.padding_side, tokenizer.pad_token = "left", tokenizer.pad_token or tokenizer.eos_token
        return tokenizer, model


def _without_unsupported(options: dict[str, Any], complaint: str) -> dict[str, Any]:
    """Reasoning models want another name for the limit, which some servers ignore, and no temperature."""
    if "max_tokens" in options and "max_completion_tokens" in complaint:
        return {key.replace("max_tokens", "max_completion_tokens"): value for key, value in options.items()}
    if "temperature" in options and "temperature" in complaint:
        note("The server refuses the temperature, so its own is used.")
        return {key: value for key, value in options.items() if key != "temperature"}
    return options


def _is_unpaid(response: Any) -> bool:
    return response.status_code == 402 or (
        response.status_code == 429 and b"insufficient_quota" in response.read()
    )


def _forbid_retry_if_unpaid(response: Any) -> None:
    if _is_unpaid(response):
        response.headers["x-should-retry"] = "false"  # which the client obeys


def _without_reasoning(answer: Mapping[str, Any]) -> str:
    return answer["text"].rpartition("</think>")[2].partition("<think>")[0].strip()


def _is_spent(answer: Mapping[str, Any]) -> bool:
    return answer["cut"] and not _without_reasoning(answer)


def _validated(answer: Mapping[str, Any] | None) -> Reply:
    if answer is None:
        return Reply("", FAILED)
    if answer["cut"]:
        return Reply("", CUT_OFF)
    text = _without_reasoning(answer)
    return Reply(text, "" if text else "empty reply")
