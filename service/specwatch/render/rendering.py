"""Fills the templates. A page holds its own style and script, and its policy allows nothing else."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from specwatch.render import wording
from specwatch_probes.text import printable


def _asset(name: str) -> Markup:
    return Markup((files("specwatch.render") / "templates" / name).read_text(encoding="utf-8"))


def _allowed(asset: str) -> str:
    return f"'sha256-{b64encode(sha256(asset.encode()).digest()).decode()}'"


_STYLE, _SCRIPT = _asset("style.css"), _asset("refresh.js")
REPORT_POLICY = (
    f"default-src 'none'; style-src {_allowed(_STYLE)}; img-src data:; base-uri 'none'; form-action 'none'"
)
PAGE_POLICY = f"{REPORT_POLICY}; script-src {_allowed(_SCRIPT)}; connect-src 'self'; frame-ancestors 'self'"


def _without_controls(value: object) -> object:
    """Escaping leaves a terminal's codes alone, and a page may be printed to one."""
    return printable(value) if type(value) is str and not value.isprintable() else value


def _with_code(text: str) -> Markup:
    parts = wording.code_spans(printable(text, len(text)))
    return Markup().join(Markup("<code>%s</code>") % part if n % 2 else part for n, part in enumerate(parts))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("specwatch.render"),
        autoescape=True,
        finalize=_without_controls,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"style": _STYLE, "script": _SCRIPT, "words": wording}
    environment.filters["with_code"] = _with_code
    return environment


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)
