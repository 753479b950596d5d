"""The Celery worker and its sweep."""
