"""Language models behind one protocol, and embeddings."""
