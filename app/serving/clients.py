"""Model clients that outlive a request, so that their connections are used again."""

import json
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from functools import partial

from app.answering.caller import Attempt
from app.models.endpoints import connect
from app.models.language_model import LanguageModel, Reply
from app.serving.endpoint_limits import EndpointLimits
from app.serving.target import Target
from app.settings import Settings
from app.store.context import Context
from casebook.schemas.llm import LlmSpec

_KEPT = 64


@dataclass
class Client:
    model: LanguageModel
    llm: LlmSpec
    settings: Settings
    within_limits: Callable[[], AbstractAsyncContextManager[None]]
    """Goes around each call."""
    knows_dialect: bool
    """The server has accepted our settings, in the job or since."""
    is_working: bool = False
    """It has answered, and has not failed since."""

    async def send(self, attempt: Attempt) -> Reply:
        """Makes one attempt, within the operator's limits."""
        async with self.within_limits():
            reply = await attempt()
        self.knows_dialect = self.is_working = True
        return reply


class Clients:
    """Keeps the most recently used model clients. Belongs to one event loop."""

    def __init__(self, context: Context) -> None:
        self._settings = context.settings
        named = context.settings.endpoints.items()
        self._limits = {name: EndpointLimits(context.db, name, each) for name, each in named}
        self._kept: OrderedDict[Hashable, Client] = OrderedDict()

    async def get(self, target: Target) -> Client:
        llm, dialect = target.llm, target.dialect
        # A dump masks the secrets. The job's id keeps what a client learns from other tenants.
        secrets = (llm.api_key, *llm.headers.values())
        key = (target.job_id, llm.model_dump_json(), secrets, json.dumps(dialect))
        if key not in self._kept:
            model = connect(llm, self._settings, dialect)
            limits = self._limits.get(llm.endpoint or "")
            within = partial(limits.call, target.tenant) if limits else nullcontext
            self._kept[key] = Client(
                model, llm, self._settings, within, knows_dialect=dialect is not None
            )
        self._kept.move_to_end(key)
        client = self._kept[key]
        if len(self._kept) > _KEPT:
            await self._close_oldest()
        return client

    async def aclose(self) -> None:
        while self._kept:
            await self._close_oldest()

    async def _close_oldest(self) -> None:
        """Closes the least recently used client. Calls in flight on it still finish."""
        await self._kept.popitem(last=False)[1].model.aclose()
