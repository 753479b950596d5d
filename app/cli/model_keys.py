"""Which key from the environment a model gets."""

import os
from urllib.parse import urlsplit

from app.cli.job_file import Json
from app.cli.terminal import note
from casebook.errors import Invalid
from casebook.schemas.job import Job
from casebook.schemas.llm import COMPARED, ROLES

OWN_KEY = "CASEBOOK_LLM_API_KEY"
_OPENAI_KEY = "OPENAI_API_KEY"
_OPENAI_URL = "https://api.openai.com/v1"


def keys_for(spec: Json) -> dict[str, str]:
    """Finds a key, by role, for `llm` and for the job's other models on the same server."""
    origins = {role: _origin((spec.get(role) or {}).get("base_url")) for role in ROLES}
    origin = origins["llm"]
    keyless = [r for r in ROLES if origin and origins[r] == origin and not spec[r].get("api_key")]
    variable = _variable_for(origin) if keyless else None
    if variable is None:
        return {}
    note(f"Using the key in {variable} for {origin}.")
    return dict.fromkeys(keyless, os.environ[variable].strip())


def new_key_for(job: Job, role: str | None) -> Json:
    """The change that gives one model of a job a new key: by default, the model at fault."""
    urls = {str(name): llm.base_url for name, llm in job.spec.llms.items() if llm.base_url}
    role = role or (job.error and job.error.role) or None
    if role is None and len(urls) == 1:
        [role] = urls
    if role is None or role not in urls:
        choices = ", ".join(f"{name} (at {_origin(url)})" for name, url in urls.items())
        fix = f"Give --role one of {choices}." if urls else "This job has none."
        raise Invalid("no_such_model", f"--new-key is for one model with a base URL. {fix}")
    if not (keys := keys_for({"llm": {"base_url": urls[role]}})):
        raise Invalid("no_key", f"--new-key needs the key in {OWN_KEY}.")
    secrets = {"api_key": keys["llm"]}
    if role in COMPARED:
        return {"compare": [secrets if each == role else None for each in COMPARED]}
    return {role: secrets}


def _variable_for(origin: str) -> str | None:
    if os.environ.get(OWN_KEY):
        return OWN_KEY
    if not os.environ.get(_OPENAI_KEY):
        return None
    # Many shells always export it. It goes only where OpenAI's own client would send it.
    if origin == _origin(os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL):
        return _OPENAI_KEY
    note(f"{_OPENAI_KEY} is not sent to {origin}. If it needs a key, set {OWN_KEY}.")
    return None


def _origin(url: object) -> str:
    """A URL's scheme, host and port. Empty for what is no URL, which the service then refuses."""
    try:
        parts = urlsplit(str(url).strip().lower())
    except ValueError:
        return ""
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}" if parts.netloc else ""
