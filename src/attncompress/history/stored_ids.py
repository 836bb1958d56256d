"""The ids that an output may have in a store.

An id is the digest of the output with its secrets masked, so it depends on which secrets were known when it was made:
none in format 1, the common ones in the first release of format 2, and all that `find_secrets` knows since.
"""

from collections.abc import Iterator
from functools import cached_property

from attncompress.history.secrets import find_common_secrets
from attncompress.history.text import Span, merge_spans
from attncompress.history.turns import Output, reserved_spans


class _WithCommonSecrets(Output):
    @cached_property
    def secrets(self) -> list[Span]:
        return merge_spans([*find_common_secrets(self.text), *reserved_spans(self.text)])


def with_common_secrets(output: Output) -> Output:
    """The output as seen by a release that knew only the common secrets."""
    return output.analysis(_copy_with_common_secrets) if output.secrets else output


def stored_ids(output: Output) -> Iterator[str]:
    """Every id under which a stored request may list this output, the current one first."""
    yield output.id
    yield with_common_secrets(output).id
    yield output.digest


def _copy_with_common_secrets(output: Output) -> Output:
    return _WithCommonSecrets(text=output.text, slot=output.slot, call=output.call, path=output.path)
