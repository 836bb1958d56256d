from attncompress import formats


def replay_checked(compressor, requests):
    """Compress each request in turn, and check what any cut must satisfy."""
    checked = set()
    for request in requests:
        result = compressor.compress(request)
        history = formats.parse(request, None).history
        for cut in set(result.cuts) - checked:
            original = history.turns[cut.slot[0]].outputs[cut.slot[1]].text
            assert cut.slot[0] < len(history.turns) - compressor.settings.tail
            assert compressor.expand(cut.id) == original
            assert 0 < len(cut.text) < len(original)
            position = 0
            for start, end in cut.spans:
                position = cut.text.index(original[start:end], position) + end - start
        checked.update(result.cuts)
        yield result
