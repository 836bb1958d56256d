"""The wire formats, behind one view of a history."""

from attncompress.formats.parser import APIS, Parser, parse
from attncompress.formats.request import Request

__all__ = ["APIS", "Parser", "Request", "parse"]
