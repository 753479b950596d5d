"""The bodies that "Try it out" starts from in /docs. Each works as it is."""

from typing import Any

from fastapi import Body

_TICKETS = {
    "I was charged twice.": "billing",
    "Please refund my last invoice.": "billing",
    "My card was declined.": "billing",
    "Why did the price go up?": "billing",
    "Where is my parcel?": "shipping",
    "The box arrived damaged.": "shipping",
    "Can you deliver on Saturday?": "shipping",
    "My order is a week late.": "shipping",
}
ROWS = [{"text": text, "label": label} for text, label in _TICKETS.items()]
JOB = {
    "dataset": ROWS,
    "llm": {"endpoint": "local"},
    "search": {"shots": 2},
    "budget": {"max_calls": 20},
}
INPUTS = {"inputs": [{"text": "Has my order been sent?"}]}


def example(body: object) -> Any:
    return Body(openapi_examples={"minimal": {"summary": "A minimal body", "value": body}})
