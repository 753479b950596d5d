"""A `Prompter` as a LangChain example selector. It needs langchain-core."""

from typing import Any

from langchain_core.example_selectors import BaseExampleSelector

from casebook._prompter import Prompter

__all__ = ["ExampleSelector"]


class ExampleSelector(BaseExampleSelector):
    """Picks what `Prompter.examples` does. The template around the examples is yours."""

    def __init__(self, prompter: Prompter) -> None:
        self._prompter = prompter

    def select_examples(self, input_variables: dict[str, Any]) -> list[dict[str, str]]:
        """Takes the task's input fields. Where there is only one, it may be called `input`."""
        first, *others = self._prompter.input_fields
        if not others and first not in input_variables and "input" in input_variables:
            return self._prompter.examples({first: input_variables["input"]})
        return self._prompter.examples(input_variables)

    def add_example(self, example: dict[str, str]) -> None:
        raise NotImplementedError("A bundle's examples are fixed. Run a new job to add some.")
