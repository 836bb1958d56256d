import pytest

from attncompress import Compressor
from tests.histories import build, log, run

LOG = log(400, newline="\r\n")


@pytest.fixture
def compressor():
    with Compressor(scoring_model="none", recall="tool") as compressor:
        yield compressor


@pytest.fixture
def stored(compressor):
    """The id of LOG, which has been cut."""
    [cut] = compressor.compress(build([run("make", LOG)])).cuts
    return cut.id
