"""Fills a template, and sends it under a policy that allows only our own style and script."""

import base64
import hashlib
import re
from datetime import datetime
from importlib.resources import files

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from app.evaluation.summary import counted, money

_STYLE, _SCRIPT = (
    (files(__package__) / "templates" / name).read_text(encoding="utf-8")
    for name in ("style.css", "follow.js")
)
_STYLE_DIGEST, _SCRIPT_DIGEST = (
    base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (_STYLE, _SCRIPT)
)
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_DIGEST}'; img-src data:; "
        f"script-src 'sha256-{_SCRIPT_DIGEST}'; connect-src 'self'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
}


def page(template: str, follows: bool = False, **values: object) -> HTMLResponse:
    """Fills a template. A page that `follows` updates itself, unless its `refresh` is false."""
    html = _templates.get_template(template).render(values, follows=follows)
    return HTMLResponse(html, headers=_HEADERS)


def _percent(share: float) -> str:
    return f"{share:.0%}"


def _points(difference: float) -> str:
    """A difference between two scores, in hundredths."""
    return f"{100 * difference:+z.1f}".replace("-", "−")


def _with_code(text: str) -> Markup:
    """Escapes a sentence, and sets what it has in backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


def moment(at: datetime) -> str:
    return f"{at.day} {at:%b %Y, %H:%M} UTC"


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(style=Markup(_STYLE), script=Markup(_SCRIPT))
_templates.filters.update(
    percent=_percent,
    points=_points,
    counted=counted,
    money=money,
    with_code=_with_code,
    duration=_duration,
    moment=moment,
)
