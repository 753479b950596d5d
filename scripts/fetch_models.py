"""Download the two default models, so that no test spends its time limit on that."""

from sentence_transformers import SentenceTransformer
from transformers import AutoModelForCausalLM, AutoTokenizer

from app.settings import Settings

settings = Settings()
SentenceTransformer(settings.embedding_model)
AutoTokenizer.from_pretrained(settings.local_model)
AutoModelForCausalLM.from_pretrained(settings.local_model)
