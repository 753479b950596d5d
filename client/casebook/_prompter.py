"""Prompts and answers from a bundle, with no service."""

import os
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, Self

from casebook._embedder import EmbedderSource, InputEmbedder
from casebook.answering.samples import Sample, read_sample, winner
from casebook.bundle import Bundle, damaged
from casebook.errors import Invalid
from casebook.prompting.apis import api_of
from casebook.prompting.compose import Composed, Composer
from casebook.prompting.expected import gold, working
from casebook.prompting.fields import input_text, input_values, row_from_text
from casebook.prompting.query import Query
from casebook.prompting.render import shown_reply
from casebook.prompting.turns import check_conversations
from casebook.reading.reply_text import reply_text, stops_for, storable
from casebook.schemas.prompt import Message
from casebook.schemas.replies import Prediction, ServedPrompt
from casebook.schemas.values import Row

Input = Mapping[str, Any] | str
"""The task's input fields. Where there is only one, its text will do."""
Ask = Callable[[list[Message]], str]
"""Sends messages to the model, and gives the text of its reply."""


class Prompter:
    """Gives what the job's `/prompts` and `/predictions` routes give. Threads can share one."""

    def __init__(self, bundle: Bundle, embedder: InputEmbedder | None) -> None:
        """Use `Prompter.load`."""
        self._manifest, self._pool, self._embedder = bundle.manifest, bundle.pool, embedder
        self._recipe, self._answerer = bundle.manifest.to_recipe(), bundle.manifest.to_answerer()

    @classmethod
    def load(cls, path: str | os.PathLike[str], embedder: EmbedderSource = None) -> Self:
        """Open a file that was exported with `format="bundle"`.

        A recipe that uses embeddings downloads its model's ONNX build, once. `embedder` names
        another place for it, a folder or a repository, or is a function from a text to a vector.
        Beside a fixed prompt, only the first `answer` loads it.
        """
        bundle = Bundle.read(path)
        model = bundle.manifest.embedding
        prompter = cls(bundle, InputEmbedder(model, bundle.pool, embedder) if model else None)
        try:
            prompter._try_out()
        except Exception as error:
            raise damaged(path, error) from error
        recipe = prompter._recipe
        if prompter._embedder and (recipe is None or recipe.picker.needs_embeddings):
            prompter._embedder.load()
        return prompter

    @property
    def input_fields(self) -> list[str]:
        return list(self._manifest.task.input_fields)

    @property
    def context_fields(self) -> list[str]:
        """Give these beside the input fields. They are shown with the input alone."""
        return list(self._manifest.task.context_fields)

    def answer(self, input: Input, ask: Ask) -> Prediction:
        """The input's answer. `ask` is called only if the model is needed, once for each sample.

        Whatever `ask` raises is passed on, and no answer is guessed in its place.
        """
        answerer, recipe = self._answerer, self._answerer.recipe
        embeds = answerer.needs_classifier or bool(recipe and recipe.picker.needs_embeddings)
        started = answerer.start(self._composer(input, embeds=embeds))
        if isinstance(started, Prediction):
            return started
        task = started.asked.task
        samples = [self._sample(started.asked, ask) for _ in range(task.samples)]
        return samples[winner(task, samples)].prediction(started)

    def messages(self, input: Input) -> list[Message]:
        """The input's prompt, as messages for a chat model."""
        return self.prompt(input).messages

    def prompt(self, input: Input) -> ServedPrompt:
        """Its `messages`, its `text` for a base model, and the `rows` of its exemplars."""
        return self._compose(input).served()

    def request(self, input: Input) -> dict[str, Any]:
        """The whole body that the job sent: the prompt, the model, the output cap and any tools.

        It is in the shape of the job's `llm.api`.
        """
        llm, dialect, prompt = (
            self._manifest.llm,
            self._manifest.dialect,
            self._compose(input).prompt,
        )
        cap = llm.max_output_tokens or dialect.first_cap(prompt.reply_tokens)
        temperature = llm.temperature_for(self._manifest.task.samples)
        return deepcopy(api_of(llm).request(dialect.body(llm, prompt, temperature, cap, {})))

    def examples(self, input: Input) -> list[dict[str, str]]:
        """The prompt's exemplars in its order, as text: their fields, `input` and `output`."""
        task = self._manifest.task
        return [
            {"input": input_text(task, row), "output": shown_reply(task, row)}
            | input_values(task, row)
            | {task.answer_field: gold(task, row)}
            | ({task.rationale_field: working(task, row)} if task.rationale_field else {})
            for row in self._pool.exemplars(self._compose(input).rows)
        ]

    def _compose(self, input: Input) -> Composed:
        if (recipe := self._recipe) is None:
            raise Invalid(
                "no_prompt",
                "This bundle holds the classifier alone, which has no prompt. Use `answer`, or "
                "export another recipe.",
            )
        return self._composer(input, embeds=recipe.picker.needs_embeddings).compose(recipe)

    def _composer(self, input: Input, *, embeds: bool) -> Composer:
        task = self._manifest.task
        row: Row = (
            row_from_text(task, input, "the input") if isinstance(input, str) else dict(input)
        )
        check_conversations(task, [row])
        vector = self._embedder.vector(row) if embeds and self._embedder else None
        return Composer(self._pool, Query(row, vector), self._manifest.llm)

    def _sample(self, asked: Composed, ask: Ask) -> Sample:
        llm, prompt = self._manifest.llm, asked.prompt
        as_text = [Message(role="user", content=prompt.text)]
        # A copy, since the examples' messages are shared among prompts and `ask` may change them.
        output: object = ask(as_text if llm.is_base_model else deepcopy(list(prompt.messages)))
        if not isinstance(output, str):
            raise TypeError(f"`ask` must return the model's text, and not {type(output).__name__}.")
        return read_sample(asked, storable(reply_text(output, stops_for(prompt, llm))))

    def _try_out(self) -> None:
        """Tries one of the bundle's rows, so that a fault shows now and not as worse answers."""
        if not len(self._pool.numbers):
            return
        number = int(self._pool.numbers[0])
        vector = self._pool.vectors[number] if self._embedder else None
        composer = Composer(self._pool, Query(self._pool.rows[number], vector))
        for recipe in self._manifest.recipes:
            composer.compose(recipe).served()
        labels = self._manifest.task.labels
        if self._answerer.needs_classifier and not {*composer.opinion.labels} <= {*labels}:
            raise ValueError("the classifier has a label that the task lacks")
        self._answerer.start(composer)
