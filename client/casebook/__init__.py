"""The Python client of Casebook. Names that start with an underscore are not public."""

from casebook._client import Client
from casebook._domain.errors import CasebookError
from casebook._job import Job, JobStopped
from casebook._prompter import Prompter

__all__ = ["CasebookError", "Client", "Job", "JobStopped", "Prompter"]
