"""Segmentation and selection, against examples worked out by hand."""

import numpy as np
import pytest

from attncompress.cuts.segment import block_starts
from attncompress.cuts.select import greedy
from attncompress.history.turns import Call, Output
from attncompress.methods.paper.blocks import at_random, by_perplexity, by_token, mean_attention
from attncompress.methods.paper.observer import TokenSignals

# Lines 1 to 8 jump by 1, 9, 1, 3, 1, 20, 2, 3: mean 5, standard deviation 6.18. The peaks are lines 2 and 6.
PERPLEXITIES = [2, 3, 12, 11, 8, 9, 29, 27, 30]


@pytest.mark.parametrize(
    ("threshold", "starts"),
    [
        (-2, [0, 2, 6]),  # above -7.4: not line 4, which falls, nor line 8, which would be a block of one line
        (0, [0, 2, 6]),  # above 5: the jumps of 9 and 20
        (0.64, [0, 2, 6]),  # above 8.96
        (0.65, [0, 6]),  # above 9.02
        (3, [0]),  # above 23.6
    ],
)
def test_blocks_start_at_peaks_of_perplexity_that_jump_above_the_threshold(threshold, starts):
    assert block_starts(PERPLEXITIES, threshold) == starts


@pytest.mark.parametrize(
    ("perplexities", "starts"),
    [
        ([7], [0]),
        ([7, 90], [0]),
        ([5, 5, 5, 5], [0]),
        ([90, 2, 3], [0]),  # a large fall is no peak
        ([1, 2, 7, 12, 13], [0]),  # nor is a steady rise
        ([2, 90, 3], [0, 1]),  # a first line alone has no block before it to join
        ([1, 2, 5, 5, 1], [0, 2]),
        ([9, 8, 0, 4, 3], [0, 3]),  # after a blank line
    ],
)
def test_short_and_flat_outputs(perplexities, starts):
    assert block_starts(perplexities, -2) == starts


@pytest.mark.parametrize(
    ("budget", "taken"),
    [(0, []), (29, []), (30, [1]), (79, [1]), (80, [1, 3]), (95, [0, 1, 3]), (100, [0, 1, 2, 3])],
)
def test_selection_stops_at_the_first_block_that_does_not_fit(budget, taken):
    # By falling score: blocks 1, 3, 0, 2, which add up to 30, 80, 90 and 100 tokens. Blocks 0 and 2 tie.
    assert np.flatnonzero(greedy([0.1, 0.9, 0.1, 0.5], [10, 30, 10, 50], budget)).tolist() == taken


def output_with(text, starts, probabilities, attention):
    signals = TokenSignals(np.array(starts), np.array(attention), np.log(probabilities))
    return Output(text, (0, 0), Call("bash", {}), ()), signals


def test_from_tokens_to_block_scores():
    # Tokens: a, b, \n | c\n\n | d, \n | e, f\n | g\n. The lone newlines would make peaks of the first and fourth lines.
    # Perplexities: sqrt(1 * 4) = 2, 3, 0 for the blank line, 20, sqrt(9 * 49) = 21, 4. Jumps: 1, 3, 20, 1, 17.
    output, signals = output_with(
        "ab\nc\n\nd\nef\ng\n",
        starts=[0, 1, 2, 3, 6, 7, 8, 9, 11],
        probabilities=[1, 1 / 4, 1e-9, 1 / 3, 1 / 20, 1e-9, 1 / 9, 1 / 49, 1 / 4],
        attention=[0.1, 0.2, 0.3, 0.04, 0.0, 0.02, 0.1, 0.1, 0.1],
    )
    blocks = by_perplexity(output, signals, threshold=-2)
    assert blocks.chars.tolist() == [0, 3, 8, 13]
    assert blocks.sizes.tolist() == [3, 3, 3]
    assert mean_attention(output, signals, blocks) == pytest.approx([0.2, 0.02, 0.1])


def test_a_token_that_holds_a_newline_and_indentation_counts_for_the_indented_line():
    output, signals = output_with("a\r\n  b\r\nc\r\n", [0, 1, 5, 6, 8, 9], [0.5, 0.01, 1, 1, 0.25, 1], [0.1] * 6)
    assert by_perplexity(output, signals, threshold=-2).chars.tolist() == [0, 3, 11]


def test_token_units_never_split_a_character():
    output, signals = output_with("a😀b", [0, 1, 1, 1, 2], [0.5] * 5, [0.1, 0.1, 0.2, 0.3, 0.3])
    blocks = by_token(output, signals)
    assert blocks.chars.tolist() == [0, 1, 2, 3]
    assert mean_attention(output, signals, blocks) == pytest.approx([0.1, 0.2, 0.3])


def test_random_scores_repeat_and_ignore_attention():
    output, signals = output_with("abc", [0, 1, 2], [0.5] * 3, [0.1, 0.1, 0.1])
    blocks = by_token(output, signals)
    scores = at_random(output, signals, blocks).tolist()
    assert len(set(scores)) == 3
    assert scores == at_random(output, signals, blocks).tolist()
