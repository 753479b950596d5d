"""The Python client of Casebook. Names that start with an underscore are not public."""

from casebook._client import Client
from casebook._draft import Draft
from casebook._job import Job, JobStopped
from casebook._prompter import Prompter
from casebook.errors import CasebookError

__all__ = ["CasebookError", "Client", "Draft", "Job", "JobStopped", "Prompter"]
