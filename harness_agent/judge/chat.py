"""One question to a vision-language model: over an OpenAI-compatible API, or in this process."""

import base64
import json
import logging
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import Any, Protocol

import PIL.Image

from harness_agent.errors import JudgeError, JudgeUnreachable, describe
from harness_agent.run_plan import JudgeChoice
from harness_agent.tools.batches import is_out_of_memory, release_memory
from harness_agent.tools.hub import cached_first
from harness_agent.tools.models import Models, quiet_transformers

KEY_VARIABLE = "HARNESSEVAL_JUDGE_KEY"
OPENAI_URL = "https://api.openai.com/v1"
NOT_A_COMPLETION = "what the server sends is not a chat completion; check the URL"
CUT_OFF = "the reply was cut off"
_TRANSPORT_RETRIES = 3
Part = str | bytes
"""Text, or a JPEG or PNG."""
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Role:
    """What a model is to the user. Each role has its own key, so that one server is never sent another's."""

    noun: str
    key_variable: str
    opens_gently: bool
    """Its first request is one that any server takes, so a rejection of it means a wrong key or name."""


JUDGE = Role("judge", KEY_VARIABLE, opens_gently=True)
UNDER_TEST = Role("model", "HARNESSEVAL_MODEL_KEY", opens_gently=False)


@dataclass(frozen=True)
class Request:
    instructions: str
    """The system prompt; if empty, none is sent."""
    parts: Sequence[Part]
    schema: dict[str, Any] | None
    """None asks for plain text."""
    max_tokens: int
    thinking: bool | None = None
    """The chat template's `enable_thinking`; None leaves it to the model."""

    @property
    def template_options(self) -> dict[str, bool]:
        return {} if self.thinking is None else {"enable_thinking": self.thinking}


@dataclass(frozen=True)
class Reply:
    text: str
    problem: str | None = None
    """Why the text is not a whole answer."""
    tokens: tuple[int, int] | None = None
    """In and out, if the server reports them."""


class Chat(Protocol):
    def __call__(self, request: Request) -> Reply: ...


def open_chat(choice: JudgeChoice, models: Models, role: Role = JUDGE) -> Chat:
    return InProcess(choice, models, role) if choice.in_process else Served(choice, role)


def _data_url(picture: bytes) -> str:
    kind = "png" if picture.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


class Served:
    def __init__(self, choice: JudgeChoice, role: Role = JUDGE) -> None:
        import openai

        # OpenAI's key goes to OpenAI alone, never to a URL that the user gave for some other server.
        key = os.environ.get(role.key_variable) or ("" if choice.url else os.environ.get("OPENAI_API_KEY", ""))
        self._key, self._url, self._role = key.strip(), choice.url, role
        if not (self._key.isascii() and self._key.isprintable()):
            raise JudgeUnreachable(f"{role.key_variable} has a character that no key has, such as a curly quote.")
        if not (self._key or choice.url):
            raise JudgeUnreachable(
                f"The {role.noun} {choice.model} needs --{role.noun}-url, or an OpenAI key in {role.key_variable}."
            )
        # The client adds headers that are meant for OpenAI from the environment, and they may hold secrets too.
        inherited = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
        headers: Any = dict.fromkeys([*filter(None, inherited), "OpenAI-Organization", "OpenAI-Project"], openai.Omit())
        self._client = openai.OpenAI(
            default_headers=headers | {"Authorization": f"Bearer {self._key or 'none'}"} if choice.url else None,
            api_key=self._key or "none",
            base_url=choice.url or OPENAI_URL,
            timeout=choice.timeout,
            max_retries=_TRANSPORT_RETRIES,
        )
        self._model = choice.model
        self._refused: set[str] = set()
        self._has_answered = False

    def __call__(self, request: Request) -> Reply:
        import openai

        content = [
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {"type": "image_url", "image_url": {"url": _data_url(part)}}
            for part in request.parts
        ]
        system = [{"role": "system", "content": request.instructions}] if request.instructions else []
        messages: Any = [*system, {"role": "user", "content": content}]
        # Never left out as a refused option is: the run would carry a label that isn't true.
        extra = {"chat_template_kwargs": request.template_options} if request.template_options else None
        while True:
            options = self._options(request)
            try:
                # Raw, because the client doesn't check a reply's shape and servers stray from it.
                raw = self._send(model=self._model, messages=messages, extra_body=extra, **options)
                self._has_answered = True
                return self._read(raw.text)
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                said = str(error).replace("json_schema", "response_format")
                if not (named := {name for name in options if name in said}):
                    # Some servers answer a wrong key or model in this way.
                    kind = JudgeUnreachable if self._role.opens_gently and not self._has_answered else JudgeError
                    raise kind(self._named("rejected the request", error)) from None
                if request.schema is None and "temperature" in named - self._refused:
                    logger.warning("The server refuses temperature 0, so replies are not decoded greedily.")
                self._refused |= named
            except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
                raise JudgeUnreachable(self._named(f"refused the key in {self._role.key_variable}", error)) from None
            except openai.APITimeoutError as error:
                raise JudgeError(self._named(f"timed out {1 + _TRANSPORT_RETRIES} times", error)) from None
            except openai.APIConnectionError as error:
                raise JudgeUnreachable(self._named("can't be reached at its URL", error)) from None
            except openai.APIStatusError as error:
                if error.status_code in (404, 405):
                    raise JudgeUnreachable(
                        self._named("has no such model or path; most URLs end in /v1", error)
                    ) from None
                raise JudgeError(self._named(f"keeps failing with HTTP {error.status_code}", error)) from None

    def _send(self, **fields: Any) -> Any:
        return self._client.chat.completions.with_raw_response.create(**fields)

    def _options(self, request: Request) -> dict[str, Any]:
        """Servers differ in which of these they take. The prompt states the schema too, so each can be left out."""
        options: dict[str, Any] = {"temperature": 0, "max_tokens": request.max_tokens}
        if request.schema is not None:
            form = {"name": "reply", "schema": request.schema, "strict": True}
            options["response_format"] = {"type": "json_schema", "json_schema": form}
        if "max_tokens" in self._refused:  # A reasoning model, whose thinking counts against the limit.
            options["max_completion_tokens"] = 8 * request.max_tokens
        return {name: value for name, value in options.items() if name not in self._refused}

    def _read(self, body: str) -> Reply:
        try:
            # A key too short to be a secret may be an ordinary word of the reply.
            completion = json.loads(body.replace(self._key, "[key]") if len(self._key) >= 7 else body)
            choice = completion["choices"][0]
            text, refusal = str(choice["message"].get("content") or ""), choice["message"].get("refusal")
        except (ValueError, LookupError, TypeError, AttributeError):
            return Reply("", NOT_A_COMPLETION)
        tokens = None
        with suppress(ValueError, LookupError, TypeError):
            if (usage := completion["usage"])["prompt_tokens"]:
                tokens = int(usage["prompt_tokens"]), int(usage["completion_tokens"])
        if refusal or choice.get("finish_reason") == "content_filter":
            return Reply(text, "it refused to answer", tokens)
        return Reply(text, CUT_OFF if choice.get("finish_reason") == "length" else None, tokens)

    def _named(self, what: str, error: Exception) -> str:
        said = str(error)
        for secret in filter(None, (self._url, self._key)):  # Some servers quote them back.
            said = said.replace(secret, "[hidden]")
        return f"The {self._role.noun} {what}: {said[:300]}"


class InProcess:
    def __init__(self, choice: JudgeChoice, models: Models, role: Role = JUDGE) -> None:
        name, transformers = choice.model.removeprefix("hf:"), quiet_transformers()

        def load(local: bool) -> tuple[Any, Any]:
            processor = transformers.AutoProcessor.from_pretrained(name, local_files_only=local)
            kind = "float32" if models.device == "cpu" else "auto"
            return processor, transformers.AutoModelForImageTextToText.from_pretrained(
                name, dtype=kind, use_safetensors=True, local_files_only=local
            )

        try:
            self._processor, self._network = cached_first(name, load, f"--judge hf:{name}", models.download)
        except Exception as error:
            raise JudgeUnreachable(f"The {role.noun} {name} can't be loaded. {describe(error)[:300]}") from error
        try:
            self._network.eval().to(models.device)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            logger.warning("%s has too little memory, so the %s runs on the CPU.", models.device, role.noun)
            self._network.cpu().float()
            release_memory(models.device)
        if hasattr(self._processor.image_processor, "do_image_splitting"):
            self._processor.image_processor.do_image_splitting = (
                False  # Frames are small; tiles only multiply the cost.
            )
        self._lock = threading.Lock()

    @cached_property
    def _vocabulary(self) -> Any:
        import llguidance.hf

        words = self._network.get_output_embeddings().out_features
        return llguidance.hf.from_tokenizer(self._processor.tokenizer, n_vocab=words)

    def __call__(self, request: Request) -> Reply:
        import torch

        content = [
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {"type": "image", "image": PIL.Image.open(BytesIO(part))}
            for part in (*[request.instructions + "\n"] * bool(request.instructions), *request.parts)
        ]
        with self._lock, torch.inference_mode():
            inputs = self._processor.apply_chat_template(
                [{"role": "user", "content": content}],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                **request.template_options,
            ).to(self._network.device, dtype=self._network.dtype)
            asked = inputs["input_ids"].shape[1]
            held: dict[str, Any] = {}
            if request.schema is not None:
                held = {
                    "logits_processor": [self._following(request.schema, asked)],
                    "eos_token_id": self._vocabulary.eos_token,
                }
            written = self._network.generate(**inputs, do_sample=False, max_new_tokens=request.max_tokens, **held)[
                0, asked:
            ]
            text = self._processor.decode(written, skip_special_tokens=True)
        return Reply(text, CUT_OFF if len(written) >= request.max_tokens else None, (asked, len(written)))

    def _following(self, schema: dict[str, Any], prompt_length: int) -> Callable[[Any, Any], Any]:
        """Rules out every token that would break the schema, as a server does."""
        import torch
        from llguidance import LLMatcher

        # A small model can repeat itself for ever inside an open string or list.
        bounded = json.dumps(schema).replace('"type": "string"', '"type": "string", "maxLength": 200')
        bounded = bounded.replace('"items": {"type": "integer"}', '"items": {"type": "integer"}, "maxItems": 8')
        grammar = LLMatcher.grammar_from_json_schema(bounded, defaults={"whitespace_flexible": False})
        matcher = LLMatcher(self._vocabulary, grammar)

        def mask(tokens: Any, scores: Any) -> Any:
            if tokens.shape[1] > prompt_length:
                matcher.consume_token(int(tokens[0, -1]))
            allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8).to(scores.device)
            return scores.masked_fill(allowed == 0, -torch.inf)

        return mask
