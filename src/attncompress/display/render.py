"""The one way to make a page. Its template extends base.html, and draws with the macros in parts.html."""

from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from attncompress.display.words import dollars, percent, visible

POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
"""Nothing is fetched, and no script runs. A page with a script passes its own `policy`."""


def render(package: str, template: str, **values: Any) -> str:
    """The template is in that package's folder `templates`. Every value is escaped."""
    return _environment(package).get_template(template).render({"policy": POLICY} | values)


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("attncompress.display")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"dollars": dollars, "percent": percent, "visible": visible, "with_code": _with_code}
    return environment


def _with_code(sentence: str) -> Markup:
    """A sentence that is also printed in terminals, with its `quoted commands` as code."""
    parts = sentence.split("`")
    return Markup().join(Markup("<code>%s</code>") % part if index % 2 else part for index, part in enumerate(parts))
