"""Other weights under an embedding model's name, on a mock hub and in a folder."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from sqlalchemy import select

from app.models import embeddings
from app.models.embeddings import Embedder
from app.store.tables import embedding_blocks
from casebook import Client, Prompter
from tests.support.service import ok, refusal, running
from tests.support.tickets import ALL_ROWS, ROWS, least_job

NAME = "maker/tiny"
INPUTS = [{"text": row["text"]} for row in ALL_ROWS[200:206]]


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """The folders of two tiny models that differ only in their weights."""
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel, BertTokenizer

    words = sorted({word for row in ALL_ROWS for word in row["text"].lower().split()})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "query", *words]
    vocabulary = {token: number for number, token in enumerate(dict.fromkeys(tokens))}
    sizes = {"hidden_size": 16, "num_attention_heads": 1, "intermediate_size": 16}
    folders = []
    for seed in range(2):
        torch.manual_seed(seed)
        bare, whole = tmp_path_factory.mktemp("bare"), tmp_path_factory.mktemp("model")
        config = BertConfig(vocab_size=len(vocabulary), num_hidden_layers=1, **sizes)
        BertModel(config).save_pretrained(bare)
        BertTokenizer(vocabulary).save_pretrained(bare)
        SentenceTransformer(str(bare)).save(str(whole), create_model_card=False)
        folders.append(whole)
    return folders


def restart():
    """As a new process would, hold no model."""
    for key in [key for key in embeddings._copies if "sentence-transformers/" not in key[0]]:
        del embeddings._copies[key]


class Hub(ThreadingHTTPServer):
    """Serves one model. Its latest commit is `main`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.commits, self.is_down, self.requests = {}, False, 0

    def push(self, folder):
        self.commits[hashlib.sha1(bytes(folder)).hexdigest()] = folder


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests += 1
        revision, _, file = path.partition(f"/{NAME}/resolve/")[2].partition("/")
        commit = revision if revision in hub.commits else list(hub.commits)[-1]
        found = hub.commits[commit] / file
        status, body = (200, found.read_bytes()) if found.is_file() else (404, b"")
        if path.startswith("/api/"):
            status, body = 200, json.dumps(self.listing(path)).encode()
        self.send_response(503 if hub.is_down else status)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        if status == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def listing(self, path):
        commit = next((c for c in self.server.commits if c in path), list(self.server.commits)[-1])
        if "/tree/" not in path:
            return {"id": NAME, "sha": commit}
        folder = self.server.commits[commit]
        files = {each.relative_to(folder).as_posix(): each for each in folder.rglob("*.*")}
        listed = [
            {"type": "file", "path": name, "size": each.stat().st_size, "oid": commit}
            for name, each in files.items()
        ]
        return listed if path.endswith((commit, "main")) else []

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(versions, tmp_path, monkeypatch):
    from huggingface_hub import HfApi, constants

    with Hub() as server:
        url, usual = f"http://127.0.0.1:{server.server_port}", constants.ENDPOINT
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        # Libraries keep their clients, whether they make them before this test or during it.
        endpoint = property(lambda _: url, lambda api, _: vars(api).update(endpoint=usual))
        monkeypatch.setattr(HfApi, "endpoint", endpoint, raising=False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        server.push(versions[0])
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
    restart()


def prompts(api, job):
    return api.post(f"/v1/jobs/{job}/prompts", json={"inputs": INPUTS})


def stored_embeddings(service):
    with service.context.db.reading() as connection:
        return set(connection.scalars(select(embedding_blocks.c.vectors)))


def test_a_cached_model_loads_without_the_hub(hub):
    before = Embedder(NAME).embed(["my card"])
    restart()
    hub.is_down, hub.requests = True, 0

    assert np.array_equal(Embedder(NAME).embed(["my card"]), before)
    assert hub.requests == 0


def test_a_job_keeps_its_weights_when_the_hub_has_others(hub, versions, llm, tmp_path):
    with running(home=tmp_path, embedding_model=NAME) as service:
        api = service.api
        body = least_job(llm, dataset=api.upload(ROWS[:30]))
        job = api.run(body)["id"]
        before = ok(prompts(api, job))
        hub.push(versions[1])
        shutil.rmtree(tmp_path / "cache")
        restart()

        later = api.run(body)["id"]

        assert ok(prompts(api, job)) == before != ok(prompts(api, later))
        assert len(stored_embeddings(service)) == 2


def without_revision(service, job, monkeypatch):
    """Submits a job as earlier releases did."""
    with monkeypatch.context() as earlier:
        earlier.setattr("app.engine.optimize.planning.embedding.current_revision", lambda _: None)
        return service.api.run(job)["id"]


@pytest.mark.parametrize("has_revision", [True, False])
def test_other_weights_in_a_folder_are_noticed(versions, llm, tmp_path, monkeypatch, has_revision):
    folder = shutil.copytree(versions[0], tmp_path / "model")
    with running(home=tmp_path, embedding_model=str(folder)) as service:
        api = service.api
        body = least_job(llm, dataset=api.upload(ROWS[:30]))
        job = api.run(body)["id"] if has_revision else without_revision(service, body, monkeypatch)
        before = ok(prompts(api, job))
        shutil.copy(versions[1] / "model.safetensors", tmp_path / "new")
        (tmp_path / "new").replace(folder / "model.safetensors")
        restart()

        assert refusal(prompts(api, job), 409)["code"] == "embedding_model_changed"
        evaluation = api.run({"evaluate": job, "holdout": ROWS[100:104]}, "paused")
        assert evaluation["error"]["code"] == "embedding_model_changed"
        assert len(stored_embeddings(service)) == 1
        assert ok(prompts(api, api.run(body)["id"])) != before

        shutil.rmtree(folder)
        shutil.copytree(versions[0], folder)
        assert ok(prompts(api, job)) == before


def test_a_models_prompt_goes_into_its_bundle(versions, llm, tmp_path):
    folder = shutil.copytree(versions[0], tmp_path / "e5-tiny")
    with running(home=tmp_path, embedding_model=str(folder)) as service:
        job = Client(service.url).job(service.api.run(least_job(llm))["id"])
        bundle, served = job.export(tmp_path / "a.casebook"), job.prompts(INPUTS)
    seen, model = [], Embedder(str(folder))

    by_function = Prompter.load(bundle, lambda text: seen.append(text) or model.embed([text]))

    for prompter in (by_function, Prompter.load(bundle)):
        assert list(map(prompter.prompt, INPUTS)) == served
    assert seen[-1] == f"query: {INPUTS[-1]['text']}"
