"""Writes that are committed together end as they would have one by one."""

import asyncio
import random

import pytest

from app.engine.calling.group_commit import GroupCommit

LIMIT, BAD = 100, 0


def outcomes(amounts, pauses):
    """Of adding amounts to a total with a limit, and the size of the largest write."""
    taken, sizes = [], []

    async def write(group):
        await asyncio.sleep(0)
        sizes.append(len(group))
        if BAD in group:
            raise ValueError
        if fits := sum(taken) + sum(group) <= LIMIT:
            taken.extend(group)
        return fits

    async def add_all():
        commit, added = GroupCommit(write), []
        for amount, pause in zip(amounts, pauses, strict=True):
            added.append(asyncio.create_task(commit.add(amount)))
            for _ in range(pause):
                await asyncio.sleep(0)
        return await asyncio.gather(*added, return_exceptions=True)

    return (list(map(repr, asyncio.run(add_all()))), taken), max(sizes)


@pytest.mark.parametrize("seed", range(10))
def test_grouping_changes_no_outcome(seed):
    rng = random.Random(seed)
    amounts = rng.choices(range(12), k=40)

    alone, one = outcomes(amounts, [10] * 40)
    grouped, several = outcomes(amounts, rng.choices([0, 0, 1, 4], k=40))

    assert grouped == alone
    assert one == 1 < several
