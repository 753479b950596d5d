"""Download the default models, so that no test spends its time limit on that."""

from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForCausalLM, AutoTokenizer

from app.models.embeddings import MULTILINGUAL
from app.settings import Settings

settings = Settings()
for model in (settings.embedding_model, MULTILINGUAL):
    SentenceTransformer(model)
AutoTokenizer.from_pretrained(settings.local_model)
AutoModelForCausalLM.from_pretrained(settings.local_model)
for name in ("tokenizer.json", "onnx/model.onnx"):
    hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
