"""The usage of the request that was not sent: the cut one in a replay or in shadow, and otherwise the uncut one.

Each starts from the usage that the provider reported, and differs from it only by the tokens that were removed and by
what that does to the cache. All sizes are in the provider's tokens.
"""

from dataclasses import replace

from attncompress.billing.prices import Usage


def cut_usage(uncut: Usage, *, removed: float, removed_from_read: float, unedited: float | None = None) -> Usage:
    """What an uncut request would have been billed for, had it been cut.

    `removed_from_read` is the part of `removed` that the uncut request read from the cache. For an edit, `unedited` is
    the size of the start that stays in the cache.
    """
    read = (uncut.read or 0) - removed_from_read
    if unedited is not None:
        read = min(read, unedited)
    return resized(uncut, size=max(uncut.input - removed, 1), read=read)


def uncut_usage(cut: Usage, *, removed: float, removed_from_read: float, new_tokens: float | None = None) -> Usage:
    """What a cut request would have been billed for, had it been sent whole.

    `removed_from_read` is the part of `removed` that the uncut request would have read from the cache. Where the cuts
    themselves lost the cache, give `new_tokens`: the uncut request would have read all but those.
    """
    size = max(cut.input + removed, 0)
    read = (cut.read or 0) + removed_from_read
    if new_tokens is not None:
        read = size - new_tokens
    return resized(cut, size=size, read=read)


def resized(usage: Usage, *, size: float, read: float) -> Usage:
    """The usage of a request like this one, but of `size` tokens, `read` of them from the cache.

    The same number of tokens at its end stays uncached. The rest is written, for the same lifetimes, if the provider
    wrote anything at all.
    """
    size = round(size)
    read = min(max(round(read), 0), size)
    written = 0
    long_written = usage.long_written
    if usage.written:
        written = max(size - read - usage.uncached, 0)
        if long_written:
            long_written = round(written * long_written / usage.written)
    is_read_known = read > 0 or usage.read is not None
    return replace(usage, input=size, read=read if is_read_known else None, written=written, long_written=long_written)
