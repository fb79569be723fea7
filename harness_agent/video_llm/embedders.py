"""Text embedders. Each pools as its own files say, and text that outruns its window is embedded in pieces."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from harness_agent.arrays import Array
from harness_agent.errors import InputError, ToolError, describe
from harness_agent.run_plan import ModelChoice, load_run_plan
from harness_agent.settings import Options
from harness_agent.tools.hub import cached_first
from harness_agent.tools.models import Models, quiet_transformers


@dataclass(frozen=True)
class Spec:
    model: str
    prefix: str = ""
    """Put before both texts alike."""
    ends_with_eos: bool = False
    remote_code: bool = False


KNOWN = {
    "mpnet": Spec("sentence-transformers/all-mpnet-base-v2"),
    "granite": Spec("ibm-granite/granite-embedding-small-english-r2"),
    "e5": Spec("intfloat/e5-small-v2", prefix="query: "),
    "paraphrase": Spec("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"),
    "minilm": Spec("sentence-transformers/all-MiniLM-L6-v2"),
    "gte-qwen2-7b": Spec("Alibaba-NLP/gte-Qwen2-7B-instruct", remote_code=True),
    "kalm": Spec("tencent/KaLM-Embedding-Gemma3-12B-2511"),
    "nemo": Spec("nvidia/llama-embed-nemotron-8b", remote_code=True),
    "nv-embed": Spec("nvidia/NV-Embed-v2", ends_with_eos=True, remote_code=True),
    "qwen3-8b": Spec("Qwen/Qwen3-Embedding-8B"),
}
PRESETS = {"default": list(KNOWN)[:5], "paper": list(KNOWN)[5:]}
_BATCH_TOKENS = {"cpu": 1024}
"""A CPU is quickest while a batch fits its cache."""
_GPU_BATCH_TOKENS = 16384
_LONGEST_WINDOW = 32768
"""Some models state no limit at all."""


class Embedded(NamedTuple):
    vector: Array
    """Of length 1."""
    pieces: int

    def cosine(self, other: "Embedded") -> float:
        return float(np.clip(self.vector @ other.vector, -1, 1))


class Embedder:
    """Loaded on first use."""

    def __init__(self, name: str, device: str | None = None, trust_remote_code: bool = False) -> None:
        self.name, self._device, self._trusted = name, Options(device=device).chosen_device(), trust_remote_code
        same = (
            spec
            for short, spec in KNOWN.items()
            if name.lower() in (short, spec.model.lower(), spec.model.lower().partition("/")[2])
        )
        # The E5 family is trained with a prefix that its files don't state.
        is_e5 = "e5-" in Path(name).name.lower() and "instruct" not in name.lower()
        self.spec = next(same, Spec(name, prefix="query: " * is_e5))
        if self.spec.remote_code and not trust_remote_code:
            raise InputError(
                f"{self.spec.model} runs code from its own repository; allow that with --trust-remote-code"
            )

    @cached_property
    def identity(self) -> str:
        folder = Path(self.spec.model)
        return ModelChoice(model=str(folder.absolute())).identity if folder.is_dir() else self.spec.model

    @cached_property
    def network(self) -> Any:
        quiet_transformers()
        from sentence_transformers import SentenceTransformer

        device = Models(load_run_plan().tools, self._device).device
        options = {
            "device": device,
            "trust_remote_code": self._trusted,
            "model_kwargs": {"dtype": "float32" if device == "cpu" else "auto"},
        }
        name, flags = self.spec.model, f"--embedder {self.name}{' --trust-remote-code' * self._trusted}"
        try:
            found = cached_first(name, lambda only: SentenceTransformer(name, local_files_only=only, **options), flags)
        except Exception as error:
            raise ToolError(f"The embedder {self.spec.model} can't be loaded. {describe(error)[:300]}") from error
        if device == "cpu":
            _multiply_by_onednn(found)
        return found

    @property
    def window(self) -> int:
        return int(min(self.network.max_seq_length or _LONGEST_WINDOW, _LONGEST_WINDOW))

    def close(self) -> None:
        vars(self).pop("network", None)

    def embed(self, texts: Iterable[str], advance: Callable[[float], None] = lambda share: None) -> dict[str, Embedded]:
        """Each distinct text once. A long one gets the mean of its pieces' directions, weighted by their tokens."""
        cut = self.pieces(list(dict.fromkeys(texts)))
        lengths = {piece: tokens for own in cut.values() for piece, tokens in own}
        vectors: dict[str, Array] = {}
        done, total = 0, sum(lengths.values())
        for batch in self._batches(lengths) if lengths else ():
            vectors.update(zip(batch, self.encode(batch), strict=True))
            advance((done := done + sum(lengths[piece] for piece in batch)) / total)
        return {text: joined([(vectors[piece], tokens) for piece, tokens in own]) for text, own in cut.items()}

    def pieces(self, texts: Sequence[str]) -> dict[str, list[tuple[str, int]]]:
        """Each text as pieces of about equal length that fit the window, with their numbers of tokens."""
        if not texts:
            return {}
        counted = self._tokenised([self._framed(text) for text in texts])
        return {
            text: [(text, len(tokens))] if len(tokens) <= self.window else self._cut(text, len(tokens))
            for text, tokens in zip(texts, counted["input_ids"], strict=True)
        }

    def encode(self, texts: Sequence[str], batch_size: int | None = None) -> Array:
        """Texts that fit the window."""
        framed, network = [self._framed(text) for text in texts], self.network
        try:
            # The empty prompt overrides any query instruction that the model would add by default.
            vectors = network.encode(framed, prompt="", batch_size=batch_size or len(texts), show_progress_bar=False)
        except Exception as error:
            if len(texts) > 1 and "out of memory" in str(error).lower():
                return np.concatenate(
                    [self.encode(half) for half in (texts[: len(texts) // 2], texts[len(texts) // 2 :])]
                )
            raise ToolError(f"The embedder {self.spec.model} failed. {describe(error)[:300]}") from error
        norms = np.linalg.norm(vectors := np.asarray(vectors, np.float32), axis=1, keepdims=True)
        if not (np.isfinite(norms) & (norms > 0)).all():
            raise ToolError(f"The embedder {self.spec.model} gave a vector that is zero or not finite.")
        return vectors / norms

    def _framed(self, text: str) -> str:
        return self.spec.prefix + text + (self.network.tokenizer.eos_token if self.spec.ends_with_eos else "")

    def _tokenised(self, texts: str | list[str], **options: bool) -> Any:
        network = self.network
        try:
            return network.tokenizer(texts, truncation=False, verbose=False, **options)
        except Exception as error:
            raise ToolError(f"The tokens of {self.spec.model} can't be counted. {describe(error)[:300]}") from error

    def _cut(self, text: str, tokens: int) -> list[tuple[str, int]]:
        found = self._tokenised(text, add_special_tokens=False, return_offsets_mapping=True)
        starts = [start for start, _ in found["offset_mapping"]]
        count = max(2, -(-tokens * 21 // (self.window * 20)))  # With room for each piece's own markers.
        cuts = [starts[len(starts) * number // count] for number in range(1, count)]
        cuts = [space if (space := text.rfind(" ", max(at - 20, 1), at + 1)) > 0 else at for at in cuts]
        parts = [part for a, b in zip([0, *cuts], [*cuts, None], strict=True) if (part := text[a:b].strip())]
        if text in parts:
            raise ToolError(f"The embedder {self.spec.model} has a window too short for {text[:40]!r}.")
        fitted = self.pieces(parts)
        return [piece for part in parts for piece in fitted[part]]

    def _batches(self, lengths: dict[str, int]) -> Iterator[list[str]]:
        """Texts of like length go together, so that little is padded."""
        ordered, start = sorted(lengths, key=lambda piece: (-lengths[piece], piece)), 0
        most = _BATCH_TOKENS.get(self.network.device.type, _GPU_BATCH_TOKENS)
        while start < len(ordered):
            size = max(1, most // max(1, lengths[ordered[start]]))
            yield ordered[start : start + size]
            start += size


def _multiply_by_onednn(network: Any) -> None:
    """On an AMD CPU with AVX-512, oneDNN takes about half the time of torch's default. Both work in float32."""
    import torch

    if torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        for layer in network.modules():
            if type(layer) is torch.nn.Linear and layer.weight.dtype == torch.float32:
                layer.forward = partial(_linear, torch.ops.mkldnn._linear_pointwise, layer.weight, layer.bias)  # type: ignore[method-assign]


def _linear(kernel: Any, weight: Any, bias: Any, inputs: Any) -> Any:
    return kernel(inputs, weight, bias, "none", [], "")


def joined(pieces: Sequence[tuple[Array, int]]) -> Embedded:
    if len(pieces) == 1:
        return Embedded(pieces[0][0], 1)
    total = np.sum([vector * tokens for vector, tokens in pieces], axis=0)
    return Embedded(total / np.linalg.norm(total), len(pieces))


def choose_embedders(
    names: Sequence[str], device: str | None = None, trust_remote_code: bool = False
) -> list[Embedder]:
    """Each name is a preset, a short name, a model on the hub or a folder."""
    chosen = [own for name in names or ["default"] for own in PRESETS.get(name.lower(), [name])]
    embedders = [Embedder(name, device, trust_remote_code) for name in chosen]
    return list({embedder.spec: embedder for embedder in embedders}.values())
