"""Find credentials, so that they stay out of the store and off pages.

Each search starts with a literal, which `re` skips to quickly, and then reads a bounded stretch or consumes all that
it reads. That keeps the time linear.
"""

from attncompress.history.secrets import common, kubernetes, named, shapes, urls
from attncompress.history.secrets.reading import long_words, unescaped
from attncompress.history.text import Span, merge_spans

MASK = "[secret]"


def find_secrets(text: str) -> list[Span]:
    """The character spans of the secret values themselves, sorted and disjoint."""
    data = text.encode("ascii", "replace")  # one byte for each character
    words = list(long_words(data))
    plain = unescaped(data)
    return merge_spans(
        [
            *common.find(data, words),
            *named.find(plain),
            *urls.find(plain),
            *shapes.find(plain, words),
            *kubernetes.find(plain),
        ]
    )


def find_common_secrets(text: str) -> list[Span]:
    """The spans of `find_secrets` that every release finds alike. Ids in a store may have been made with only these."""
    data = text.encode("ascii", "replace")
    return merge_spans(common.find(data, long_words(data)))


def redacted(text: str) -> str:
    """The text with each secret replaced by `MASK`, for showing to the user."""
    between_secrets = []
    position = 0
    for start, end in find_secrets(text):
        between_secrets.append(text[position:start])
        position = end
    between_secrets.append(text[position:])
    return MASK.join(between_secrets)
