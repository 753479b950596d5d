"""Write docs/openapi.json from the app."""

import json
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from app.api.app import create_app
from app.settings import Settings
from app.store.context import Context

with TemporaryDirectory() as home:
    context = Context.open(Settings(home=Path(home), database_url=None))
    document = create_app(context, nullcontext(print), loopback_bind=True).openapi()
Path("docs/openapi.json").write_text(json.dumps(document, indent=1, ensure_ascii=False) + "\n")
