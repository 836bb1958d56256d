import asyncio

import pytest

from attncompress import ModelError
from attncompress.fleet.queue import MOST_OF_ONE_CONVERSATION, MOST_WAITING, FairQueue


def served(conversations, cancelled=()):
    """Who gets the model, in order, and who is refused, when all of these arrive while the first is being read."""

    async def run():
        queue, order, refused, go = FairQueue(), [], [], asyncio.Event()

        async def read(conversation):
            try:
                async with queue.turn(conversation):
                    await go.wait()
                    order.append(conversation)
                    await asyncio.sleep(0)
                    assert order[-1] == conversation, "two readings ran at once"
            except ModelError:
                refused.append(conversation)

        tasks = [asyncio.create_task(read(conversation)) for conversation in conversations]
        await asyncio.sleep(0)
        for index in cancelled:
            tasks[index].cancel()
        go.set()
        await asyncio.gather(*(task for index, task in enumerate(tasks) if index not in cancelled))
        assert (len(queue), queue.refused, queue._places) == (0, len(refused), {})
        return order, refused

    return asyncio.run(run())


def test_conversations_take_turns():
    assert served("aaabbc") == (list("abcaba"), [])


def test_one_conversation_cannot_fill_the_queue():
    order, refused = served("a" * 100 + "b")
    assert (order.index("b"), refused) == (1, ["a"] * (100 - MOST_OF_ONE_CONVERSATION))


def test_the_queue_is_bounded():
    names = [str(n) for n in range(100)]
    assert served(names) == (names[:MOST_WAITING], names[MOST_WAITING:])


def test_a_few_busy_conversations_leave_room_for_others():
    quiet = [str(n) for n in range(8)]
    order, _ = served([*"abcdef" * 10, *quiet])
    assert set(quiet) <= set(order)


@pytest.mark.parametrize(("cancelled", "left"), [(0, "bca"), (1, "abc"), (2, "aca")])
def test_a_cancelled_reading_gives_up_its_place(cancelled, left):
    assert served("aabc", [cancelled]) == (list(left), [])
