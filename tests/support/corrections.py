"""What the tests of revisions share."""

from app.models.embeddings import Embedder
from tests.support.service import ok

REFUNDS = [
    {"text": "I want my money back for the broken kettle.", "label": "refund"},
    {"text": "Please refund my last order, it was a mistake.", "label": "refund"},
    {"text": "Can I get my money back if I return this?", "label": "refund"},
]


def relabelled(row):
    return row | {"label": "bug" if row["label"] != "bug" else "account"}


def prompt_of(api, job_id, text, **body):
    body["inputs"] = [{"text": text}]
    return ok(api.post(f"/v1/jobs/{job_id}/prompts", json=body))["prompts"][0]


def watch_embedding(monkeypatch):
    """Gives a list, to which each text is added as it is embedded."""
    texts, embed = [], Embedder.embed
    monkeypatch.setattr(Embedder, "embed", lambda self, new: embed(self, texts.extend(new) or new))
    return texts
