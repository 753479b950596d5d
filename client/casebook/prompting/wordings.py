"""A wording is the text around a prompt's exemplars: an instruction, or the caller's messages."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

from casebook.prompting.conversation import INSTRUCTING
from casebook.prompting.own_prompt import own_prompt
from casebook.prompting.render import Renderer, full_instruction, renderer
from casebook.schemas.recipe import OwnPrompt
from casebook.schemas.task import Task
from casebook.schemas.values import Row, Value


class Wording(Value):
    @property
    @abstractmethod
    def name(self) -> str:
        """As in a recipe's JSON, and in the key of a stored reply."""

    def task_for(self, task: Task) -> Task:
        """The task as this wording sets it, by which its replies are read too."""
        return task

    def renderer(self, task: Task, exemplars: Sequence[Row]) -> Renderer:
        return renderer(self.task_for(task), exemplars)

    def instructions(self, task: Task) -> list[str]:
        """Each form of the job's instruction. A system message that is one of them adds nothing."""
        tasks = (task, self.task_for(task))
        return [text for each in tasks for text in (each.instruction, full_instruction(each))]


class TaskInstruction(Wording):
    @property
    def name(self) -> str:
        return ""


class OtherInstruction(Wording):
    """One of `search.instructions`, settled as the task's own instruction is."""

    number: int
    instruction: str
    lists_labels: bool

    @property
    def name(self) -> str:
        return f"instruction-{self.number}"

    def task_for(self, task: Task) -> Task:
        worded = {"instruction": self.instruction, "lists_labels": self.lists_labels}
        return task.model_copy(update=worded)


class OwnMessages(Wording):
    """The caller's own prompt, which shows no exemplars."""

    prompt: OwnPrompt

    @property
    def name(self) -> str:
        return "current"

    def task_for(self, task: Task) -> Task:
        """Generated working says nothing of where the replies to this prompt put their answer."""
        return task.model_copy(update={"rationale_field": None}) if task.rationales else task

    def renderer(self, task: Task, exemplars: Sequence[Row]) -> Renderer:
        return partial(own_prompt, task, self.prompt)

    def instructions(self, task: Task) -> list[str]:
        """Its own system messages. It need not hold the task's instruction."""
        return [each.content for each in self.prompt.messages if each.role in INSTRUCTING]

    def __hash__(self) -> int:
        # Its list of messages has no hash, and a job has only one such prompt.
        return hash(self.name)


TASK_INSTRUCTION = TaskInstruction()
StoredWording = OtherInstruction | OwnMessages
"""The wordings that are stored beside a task."""
