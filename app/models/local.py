"""The `local` endpoint: a Hugging Face model in this process, on the CPU.

One thread per model owns its weights and tokenizer. Calls from any event loop queue for it, and
join its running batch between two tokens.
"""

import asyncio
import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from app.models.language_model import CallFailed, Fault, Reply, has_answered
from app.models.output_cap import MOST_IN_VAIN
from casebook.schemas.prompt import Prompt

if TYPE_CHECKING:
    from app.models.local_decoder import Decoder, Generation

BATCH_CALLS = 128
GATHER_SECONDS = 0.005
"""A pull's calls arrive one by one. A pass costs far more than waiting for the rest."""
WORDY_TOKENS = 256
"""The cap for a chat reply that had not come to its answer. Each token takes a CPU long."""


@dataclass(eq=False)
class _Call:
    prompt: Prompt
    temperature: float
    max_output_tokens: int | None
    context_tokens: int | None
    future: Future[Reply] = field(default_factory=Future)

    def settle(self, outcome: Reply | CallFailed) -> None:
        if not self.future.set_running_or_notify_cancel():
            return
        if isinstance(outcome, Reply):
            self.future.set_result(outcome)
        else:
            self.future.set_exception(outcome)


class _Batcher:
    def __init__(self, name: str, precision: str) -> None:
        self._name = name
        self._precision = precision
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="local-model")
        self._waiting: deque[_Call] = deque()
        self._running: dict[_Call, Generation] = {}
        self._decoder: Decoder | None = None

    def submit(self, call: _Call) -> None:
        self._waiting.append(call)
        self._thread.submit(self._drain)

    def _drain(self) -> None:
        if not self._waiting:
            return
        time.sleep(GATHER_SECONDS)
        try:
            decoder = self._load()
        except Exception as error:
            # Nothing is remembered, so a later call tries again.
            while self._waiting:
                self._waiting.popleft().settle(self._refusal("could not be loaded", error))
            return
        while self._waiting or self._running:
            self._admit(decoder)
            self._step(decoder)

    def _load(self) -> "Decoder":
        from app.models.local_decoder import Decoder

        self._decoder = self._decoder or Decoder(self._name, self._precision)
        return self._decoder

    def _admit(self, decoder: "Decoder") -> None:
        while self._waiting and len(self._running) < BATCH_CALLS:
            call = self._waiting.popleft()
            try:
                generation = decoder.begin(
                    call.prompt, call.temperature, call.max_output_tokens, call.context_tokens
                )
            except CallFailed as failure:
                call.settle(failure)
            except Exception as error:
                call.settle(self._refusal(f"cannot take a {call.prompt.format} prompt", error))
            else:
                if not decoder.fits([*self._running.values(), generation]):
                    self._waiting.appendleft(call)
                    return
                self._running[call] = generation

    def _step(self, decoder: "Decoder") -> None:
        running = {call: each for call, each in self._running.items() if not call.future.done()}
        self._running = {}
        if not running:
            return
        try:
            decoder.step(list(running.values()))
        except Exception as error:
            for call in running:
                call.settle(self._refusal("failed to run", error))
            return
        for call, generation in running.items():
            if generation.reply is None:
                self._running[call] = generation
            else:
                call.settle(generation.reply)

    def _refusal(self, what: str, error: Exception) -> CallFailed:
        message = f"The local model {self._name} {what}: {error} (CASEBOOK_LOCAL_MODEL names it.)"
        return CallFailed(Fault.SETTINGS, message, billed=False)


_batchers: dict[tuple[str, str], _Batcher] = {}
_batchers_lock = threading.Lock()


class LocalModel:
    def __init__(
        self,
        name: str,
        max_output_tokens: int | None = None,
        context_tokens: int | None = None,
        precision: str = "float32",
    ) -> None:
        self._max_output_tokens = max_output_tokens
        self._context_tokens = context_tokens
        self._in_vain = 0
        with _batchers_lock:
            if (name, precision) not in _batchers:
                _batchers[name, precision] = _Batcher(name, precision)
            self._batcher = _batchers[name, precision]

    async def complete(self, prompt: Prompt, temperature: float) -> Reply:
        cap = self.output_cap(prompt)
        reply = await self._generate(prompt, temperature, self._max_output_tokens)
        if (
            reply.cut_off
            and cap > reply.completion_tokens
            and not await has_answered(prompt, reply)
        ):
            # If the longer reply does not fit the context, the first one stands.
            with suppress(CallFailed):
                reply = await self._generate(prompt, temperature, cap)
                self._in_vain += 1 if reply.cut_off else -1
        return reply

    def output_cap(self, prompt: Prompt) -> int:
        may_be_wordy = prompt.has_answered and prompt.format == "chat"
        wordy = WORDY_TOKENS if may_be_wordy and self._in_vain < MOST_IN_VAIN else 0
        return self._max_output_tokens or max(prompt.reply_tokens, wordy)

    async def _generate(self, prompt: Prompt, temperature: float, cap: int | None) -> Reply:
        call = _Call(prompt, temperature, cap, self._context_tokens)
        self._batcher.submit(call)
        return await asyncio.wrap_future(call.future)

    async def aclose(self) -> None:
        """Does nothing: the weights stay loaded, for the process's next job."""
