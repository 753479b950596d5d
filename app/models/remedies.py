"""Works out what to do about a refused request: add a field, drop one, or tell the caller."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.models.language_model import Fault
from app.models.refusals import Refusal
from casebook.prompting.apis import Body, ChatApi, api_of
from casebook.prompting.cache_marks import CACHE_MARK, CACHE_OPTIONS, EXPLICIT
from casebook.prompting.dialect import CAP_FIELDS, EFFORT, SYSTEM_ROLE, USER_AFTER_TOOL, Dialect
from casebook.prompting.tool_turns import SIGNATURE, THINKING, has_user_after_tool
from casebook.schemas.llm import LlmSpec

_USE_RESPONSES = "Set `llm.api` to `responses`, where the model takes tools while it reasons."


@dataclass(frozen=True)
class Add:
    name: str


@dataclass(frozen=True)
class Drop:
    names: Sequence[str]


@dataclass(frozen=True)
class Advise:
    """A change that only the caller may make."""

    fix: str


Remedy = Add | Drop | Advise


@dataclass(frozen=True)
class Refused:
    """A refused request.

    A request is judged by what it was sent with, as other calls may have adapted since.
    """

    refusal: Refusal
    llm: LlmSpec
    body: Body
    dialect: Dialect

    def remedy(self) -> Remedy | None:
        """What to do about the refusal of a request that is all ours."""
        if remedy := self.remedy_for_extras():
            return remedy
        unwanted = self._unwanted()
        if setting := next(filter(None, map(self._setting_behind, unwanted)), None):
            return Advise(f"Change or remove `{setting}`.")
        return Drop(unwanted) if unwanted else None

    def remedy_for_extras(self) -> Remedy | None:
        """What to do about a field that only some providers have. Any request may show that."""
        if self.refusal.fault is not Fault.SETTINGS:
            return None
        wanted = self.refusal.wanted
        has_effort = EFFORT in self.body or EFFORT in self.llm.extra_body
        if wanted and wanted not in self.dialect.wanted and not (wanted == EFFORT and has_effort):
            return Add(wanted)
        if self._needs_responses():
            return Advise(_USE_RESPONSES)
        unwanted = [name for name in self._unwanted_extras() if name not in self.dialect.refused]
        return Drop(unwanted) if unwanted and not wanted else None

    def blamed(self, fields: Sequence[str]) -> list[str]:
        """Those of the chat shape's `fields` that the server objects to."""
        return [name for name in fields if self.refusal.blamed([api_of(self.llm).name_of(name)])]

    def _needs_responses(self) -> bool:
        """Whether chat takes tools only without reasoning, and that may not be turned off."""
        if not (isinstance(api_of(self.llm), ChatApi) and self.body.get("tools")):
            return False
        refuses_none = self.body.get(EFFORT) == "none" and self.refusal.objects_to(EFFORT)
        return refuses_none or self.refusal.wanted == EFFORT

    def _unwanted_extras(self) -> list[str]:
        objects_to = self.refusal.objects_to
        unwanted = list(filter(objects_to, (THINKING, SIGNATURE)))
        is_ours = (
            self.body.get(CACHE_OPTIONS) == EXPLICIT and CACHE_OPTIONS not in self.llm.extra_body
        )
        if is_ours and (objects_to(CACHE_OPTIONS) or objects_to(CACHE_MARK)):
            unwanted.append(CACHE_OPTIONS)
        return unwanted

    def _unwanted(self) -> list[str]:
        refusal, turns = self.refusal, self.body.get("messages", ())
        if refusal.minds_user_after_tool and has_user_after_tool(turns):
            return [USER_AFTER_TOOL]
        if refusal.minds_system_role and any(turn["role"] == SYSTEM_ROLE for turn in turns):
            return [SYSTEM_ROLE]
        if refusal.fault is not Fault.SETTINGS:
            return []
        return self.blamed(
            [name for name in self.body if name not in ("model", "messages", "prompt")]
        )

    def _setting_behind(self, name: str) -> str | None:
        """The caller's setting that would be lost without the field `name`, if any."""
        if name in self.llm.extra_body:
            return f"llm.extra_body.{name}"
        if name == "temperature" and self.llm.temperature is not None:
            return "llm.temperature"
        renaming_helps = name == CAP_FIELDS[0] and not self.refusal.out_of_range
        if name in CAP_FIELDS and self.llm.max_output_tokens and not renaming_helps:
            return "llm.max_output_tokens"
        return None
