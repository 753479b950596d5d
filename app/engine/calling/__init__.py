"""What a job adds around each answer: the ledger, the stored replies and the score."""
