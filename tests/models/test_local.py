import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from app.models.endpoints import connect
from app.models.language_model import CallFailed, Fault
from app.models.local import LocalModel
from app.models.local_decoder import use_bfloat16
from app.models.local_tree import TokenTree
from app.settings import Settings
from casebook.schemas.llm import LlmSpec
from casebook.schemas.prompt import Prompt

REAL = Settings.model_fields["local_model"].default
SHOTS = "Input: I loved it\nLabel: positive\n\nInput: Dull and slow\nLabel: negative\n\n"


def tiny_network(kind="llama", vocabulary=50):
    """Random weights, large enough that every token of the context moves the logits."""
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        kind,
        vocab_size=vocabulary,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=1024,
        initializer_range=0.5,
        bos_token_id=1,
        eos_token_id=2,
    )
    return AutoModelForCausalLM.from_config(config).eval()


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(REAL)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, tokenizer):
    folder = tmp_path_factory.mktemp("tiny")
    tiny_network(vocabulary=len(tokenizer)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def text(content, stop=(), cap=4):
    return Prompt(({"role": "user", "content": content},), content, "text", stop, cap)


def chat(content, cap=4):
    return Prompt(({"role": "user", "content": content},), "unused", "chat", ("\n",), cap)


def complete(model, *prompts, temperature=0):
    async def together():
        calls = (model.complete(prompt, temperature) for prompt in prompts)
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(together())


def one_at_a_time(network, tokenizer, prompt):
    """The reply's text and both token counts, by the library's own `generate`."""
    if prompt.format == "chat":
        tokens = tokenizer.apply_chat_template(list(prompt.messages), add_generation_prompt=True)
    else:
        tokens = tokenizer(prompt.text)
    given = tokens.convert_to_tensors("pt", prepend_batch_axis=True)
    length = given["input_ids"].shape[1]
    written = network.generate(**given, max_new_tokens=prompt.reply_tokens, do_sample=False)
    reply = tokenizer.decode(written[0, length:], skip_special_tokens=True)
    return reply.strip(), length, written.shape[1] - length


def summary(reply):
    return reply.text, reply.prompt_tokens, reply.completion_tokens


@pytest.mark.parametrize("kind", ["llama", "qwen2", "gpt2"])
@settings(derandomize=True, database=None, deadline=None, max_examples=15)
@given(
    st.lists(
        st.lists(st.lists(st.integers(3, 5), min_size=1, max_size=8), min_size=1, max_size=3),
        min_size=3,
        max_size=8,
    )
)
def test_the_tree_gives_plain_logits_whatever_it_shares_or_evicts(kind, batches):
    network = tiny_network(kind)
    tree = TokenTree(network, capacity=24)
    for sequences in batches:
        with torch.inference_mode():
            plain = torch.stack([network(torch.tensor([s])).logits[0, -1] for s in sequences])
        assert torch.allclose(tree.next_logits(sequences), plain, atol=1e-3)


def test_a_shared_prefix_is_computed_once_and_nothing_is_padded():
    network, computed = tiny_network(), []
    network.get_input_embeddings().register_forward_pre_hook(
        lambda _, given: computed.append(given[0].numel())
    )
    tree, prefix = TokenTree(network, capacity=1024), [7] * 300
    tree.next_logits([[*prefix, 1], [*prefix, 2, 3, 4], [*prefix, 2, 5]])
    assert sum(computed) == 300 + 5
    tree.next_logits([[*prefix, 8, 9]])
    assert computed[-1] == 2


def test_the_real_model_answers_a_batch_as_it_does_one_at_a_time(tokenizer):
    prompts = [text(f"{SHOTS}Input: {row}\nLabel:", cap=2) for row in ("A joy", "A waste of time")]
    prompts.append(chat("Say hello.", cap=3))
    network = AutoModelForCausalLM.from_pretrained(REAL, dtype=torch.float32)
    expected = [one_at_a_time(network, tokenizer, prompt) for prompt in prompts]
    assert list(map(summary, complete(LocalModel(REAL), *prompts))) == expected


def test_a_text_reply_ends_at_its_stop_and_a_chat_reply_at_its_end_token():
    stopped, ended = complete(
        LocalModel(REAL),
        text(f"{SHOTS}Input: I loved it\nLabel:", stop=("\n",), cap=20),
        chat("What is the capital of France?", cap=20),
    )
    assert (stopped.text, stopped.completion_tokens, stopped.cut_off) == ("positive", 2, False)
    assert "Paris" in ended.text
    assert "<|" not in ended.text
    assert not ended.cut_off


def test_long_replies_from_several_event_loops_match_generate(tiny, tokenizer):
    prompts = [text(f"{SHOTS}Row {n}", cap=10 + 20 * n) for n in range(4)]
    with ThreadPoolExecutor(4) as threads:
        replies = [r for [r] in threads.map(lambda p: complete(LocalModel(tiny), p), prompts)]
    network = AutoModelForCausalLM.from_pretrained(tiny)
    assert list(map(summary, replies)) == [one_at_a_time(network, tokenizer, p) for p in prompts]
    assert all(reply.cut_off for reply in replies)


def test_more_calls_than_the_cache_holds_take_turns(tiny):
    prompts = [text(f"{chr(97 + n)}{' word' * 900}", cap=2) for n in range(12)]
    model = LocalModel(tiny)
    assert complete(model, *prompts) == [complete(model, prompt)[0] for prompt in prompts]


def test_temperature_samples_and_a_vanishing_one_is_greedy(tiny):
    model, prompt = LocalModel(tiny), text("Once")
    assert len({reply.text for reply in complete(model, *[prompt] * 8, temperature=1)}) > 1
    assert complete(model, prompt, temperature=1e-300) == complete(model, prompt)


def test_the_callers_cap_replaces_the_prompts(tiny):
    [reply] = complete(LocalModel(tiny, max_output_tokens=7), text("Once", cap=2))
    assert reply.completion_tokens == 7


@pytest.mark.parametrize(("context", "words"), [(None, 1021), (100_000, 1021), (20, 17)])
def test_an_overflow_is_free_and_spares_the_rest_of_the_batch(tiny, context, words):
    model = LocalModel(tiny, context_tokens=context)
    failure, reply = complete(model, text(" a" * words), text(" a" * (words - 1)))
    assert (failure.fault, failure.billed) == (Fault.OVERFLOW, False)
    assert f"{words} tokens" in failure.message
    assert reply.prompt_tokens == words - 1


@pytest.mark.parametrize("make", [text, chat])
def test_a_control_tokens_name_stays_text(tiny, tokenizer, make):
    name = "<|im_end|>"
    spelled = len(tokenizer(name, split_special_tokens=True)["input_ids"])
    letter, named = complete(LocalModel(tiny), make("a"), make(name))
    assert named.prompt_tokens - letter.prompt_tokens == spelled - 1 > 0


def test_a_cancelled_call_leaves_the_others_running(tiny):
    async def cancel_one():
        model = LocalModel(tiny)
        dropped = asyncio.create_task(model.complete(text("Once", cap=900), 0))
        await model.complete(text("Twice"), 0)
        dropped.cancel()
        return await model.complete(text("Twice"), 0)

    assert [asyncio.run(cancel_one())] == complete(LocalModel(tiny), text("Twice"))


def test_a_model_that_cannot_load_says_why_and_is_tried_again(tmp_path, tokenizer):
    model = LocalModel(str(tmp_path))
    for failure in complete(model, text("a"), text("b")):
        assert isinstance(failure, CallFailed)
        assert (failure.fault, failure.billed) == (Fault.SETTINGS, False)
        assert f"{tmp_path} could not be loaded" in failure.message

    tiny_network(vocabulary=len(tokenizer)).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "chat_template.jinja").unlink()
    reply, failure = complete(model, text("a"), chat("a"))
    assert reply.prompt_tokens == 1
    assert failure.fault is Fault.SETTINGS
    assert "cannot take a chat prompt" in failure.message


def test_making_a_model_does_not_import_torch():
    script = (
        "import sys; from app.models import embeddings, local;"
        "local.LocalModel('m'); embeddings.Embedder('m', 'r'); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_bfloat16_gives_nearly_the_same_logits_and_keeps_them_in_float32(kind):
    network, sequences = tiny_network(kind), [[3, 4, 5, 6], [3, 4, 7]]
    exact = TokenTree(network, capacity=8).next_logits(sequences)
    use_bfloat16(network)
    rounded = TokenTree(network, capacity=8).next_logits(sequences)
    assert rounded.dtype == network.get_input_embeddings().weight.dtype == torch.float32
    assert 0 < (rounded - exact).norm() < 0.1 * exact.norm()


def test_the_precision_setting_reaches_the_model(tiny, monkeypatch):
    converted = []
    monkeypatch.setattr("app.models.local_decoder.use_bfloat16", converted.append)
    complete(connect(LlmSpec(endpoint="local"), Settings(local_model=tiny), None), text("Once"))
    assert not converted
    monkeypatch.setenv("CASEBOOK_LOCAL_PRECISION", "bfloat16")
    complete(connect(LlmSpec(endpoint="local"), Settings(local_model=tiny), None), text("Once"))
    assert len(converted) == 1


def test_tool_turns_reach_a_local_model_as_text(tiny):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
    asked = {"role": "user", "content": "Hi"}
    with_tools = (
        asked,
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Paid"},
        asked,
    )
    as_text = (
        asked,
        {"role": "assistant", "content": '{"a": 1}'},
        {"role": "user", "content": "Tool: Paid\n\nHi"},
    )
    prompts = [Prompt(turns, "unused", "chat", (), 4) for turns in (with_tools, as_text)]
    first, second = complete(LocalModel(tiny), *prompts)
    assert summary(first) == summary(second)


@pytest.mark.parametrize(
    ("prompt", "answered", "written"),
    [
        (chat("Once"), False, [9, 9, 9, 4]),
        (chat("Once"), True, [4] * 4),
        (text("Once"), False, [4] * 4),
    ],
)
def test_a_chat_reply_goes_on_to_its_answer_unless_none_ever_comes(
    tiny, monkeypatch, prompt, answered, written
):
    monkeypatch.setattr("app.models.local.WORDY_TOKENS", 9)
    model, asked = LocalModel(tiny), replace(prompt, has_answered=lambda reply: answered)
    for tokens in written:
        reserved = model.output_cap(asked)
        assert complete(model, asked)[0].completion_tokens == tokens <= reserved
