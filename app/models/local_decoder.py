"""A loaded causal language model: prompts to tokens, one decoding step, tokens to replies."""

import re
from dataclasses import dataclass
from itertools import pairwise
from os.path import commonprefix
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.pytorch_utils import Conv1D
from transformers.utils import logging

from app.models.language_model import CallFailed, Fault, Reply
from app.models.local_tree import TokenTree
from casebook.prompting.tool_turns import without_tools
from casebook.schemas.prompt import Prompt

CACHED_TOKENS = 8192
"""Bounds memory (46 kB a token for SmolLM2-135M), and with it the context."""


@dataclass
class Generation:
    tokens: list[int]
    """The prompt's, then the reply's so far."""
    prompt_tokens: int
    cap: int
    stop: tuple[str, ...]
    temperature: float
    reply: Reply | None = None

    @property
    def tokens_left(self) -> int:
        return self.prompt_tokens + self.cap - len(self.tokens)


class Decoder:
    def __init__(self, name: str, precision: str) -> None:
        logging.disable_progress_bar()
        self._tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        added = self._tokenizer.added_tokens_decoder.values()
        names = [re.escape(token.content) for token in added if token.special]
        self._control_names = re.compile("|".join(names) or "(?!)")
        network = AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float32, trust_remote_code=False
        )
        if precision == "bfloat16":
            use_bfloat16(network)
        self._tree = TokenTree(network, CACHED_TOKENS)
        ends = network.generation_config.eos_token_id
        self._ends = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        # The tree's mask replaces the model's own, so stay where a sliding window hides nothing.
        windows = ("max_position_embeddings", "sliding_window")
        self._context_tokens: int = min(
            CACHED_TOKENS, *(getattr(network.config, key, None) or CACHED_TOKENS for key in windows)
        )

    def begin(
        self, prompt: Prompt, temperature: float, cap: int | None, context_tokens: int | None
    ) -> Generation:
        tokens = self._encode(prompt)
        cap = cap or prompt.reply_tokens
        context = min(context_tokens or self._context_tokens, self._context_tokens)
        if len(tokens) + cap > context:
            raise CallFailed(
                Fault.OVERFLOW,
                f"A prompt of {len(tokens)} tokens and a reply of up to {cap} do not fit a context "
                f"of {context}. Use fewer shots, shorter rows or a lower max_output_tokens.",
                billed=False,
            )
        if not tokens:
            raise ValueError("it is empty.")
        stop = prompt.stop if prompt.format == "text" else ()
        return Generation(tokens, len(tokens), cap, stop, temperature)

    def _encode(self, prompt: Prompt) -> list[int]:
        """A control token's name in a user's text stays text: only the template may write one."""
        if prompt.format == "text":
            return self._tokens(prompt.text, literal=True, add_special_tokens=True)
        # No user's text holds NUL, so it can fence those names off while the template runs.
        fenced = [
            {**message, "content": self._control_names.sub("\0\\g<0>\0", message["content"])}
            for message in without_tools(prompt.messages)
        ]
        chat = self._tokenizer.apply_chat_template(
            fenced, add_generation_prompt=True, tokenize=False
        )
        return [
            token
            for number, part in enumerate(chat.split("\0"))
            for token in self._tokens(part, literal=number % 2 == 1, add_special_tokens=False)
        ]

    def _tokens(self, text: str, *, literal: bool, add_special_tokens: bool) -> list[int]:
        encoded = self._tokenizer(
            text, split_special_tokens=literal, add_special_tokens=add_special_tokens, verbose=False
        )
        return list(encoded["input_ids"])

    def fits(self, generations: list[Generation]) -> bool:
        """Whether the cache can hold all of these until their last tokens."""
        ordered = sorted(each.tokens for each in generations)
        shared = sum(len(commonprefix(pair)) for pair in pairwise(ordered))  # noqa: RUF071
        return sum(each.prompt_tokens + each.cap for each in generations) - shared <= CACHED_TOKENS

    def step(self, generations: list[Generation]) -> None:
        """Add a token to each, and set the reply of those that end."""
        # Neighbours in this order share the most, and so belong in one pass.
        ordered = sorted(generations, key=lambda each: each.tokens)
        logits = self._tree.next_logits([each.tokens for each in ordered])
        for generation, row in zip(ordered, logits, strict=True):
            generation.tokens.append(_choose(row, generation.temperature))
            generation.reply = self._reply(generation)

    def _reply(self, generation: Generation) -> Reply | None:
        written = generation.tokens[generation.prompt_tokens :]
        text = self._tokenizer.decode(written, skip_special_tokens=True)
        stops = [text.index(stop) for stop in generation.stop if stop in text]
        ended = bool(stops) or written[-1] in self._ends
        if not ended and generation.tokens_left:
            return None
        return Reply(
            text=text[: min(stops, default=None)].replace("\0", "").strip(),
            prompt_tokens=generation.prompt_tokens,
            completion_tokens=len(written),
            cut_off=not ended,
        )


def _choose(logits: Any, temperature: float) -> int:
    if temperature == 0:
        return int(logits.argmax())
    # Shifted and in double precision, so that no temperature is small enough to overflow.
    weights = ((logits - logits.max()).double() / temperature).exp()
    return int(torch.multinomial(weights, 1))


class _Bfloat16(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, linear: Any) -> None:
        super().__init__()
        self.linear = linear.to(torch.bfloat16)

    def forward(self, inputs: Any) -> Any:
        return self.linear(inputs.to(torch.bfloat16)).float()


def use_bfloat16(network: Any) -> None:
    """Does matrix products in bfloat16. Norms, attention and the logits stay in float32."""
    # Rounded logits would tie, and the head often shares its weights with the embeddings.
    head = network.get_output_embeddings()
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, torch.nn.Linear | Conv1D) and child is not head:
                setattr(parent, name, _Bfloat16(child))
