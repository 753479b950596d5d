"""The stages that several kinds of job share, and what each is handed."""
