"""Try three fixes in three forks, and keep the one whose tests pass: python examples/three_forks.py"""

import asyncio

from space_client import AsyncClient, AsyncSession

BROKEN = "def middle(numbers):\n    return numbers[len(numbers) // 2]\n"
TESTS = "from stats import middle\nassert middle([3, 1, 2]) == 2\nassert middle([4, 1, 3, 2]) == 2.5\n"
FIXES = [
    "def middle(numbers):\n    return sorted(numbers)[len(numbers) // 2]\n",
    "from statistics import median as middle\n",
    "def middle(numbers):\n    return max(numbers) / 2\n",
]


async def attempt(fork: AsyncSession, fix: str) -> None:
    async with fork:  # Deletes it, unless it is kept.
        await fork.write("stats.py", fix)
        if (await fork.run("python3 -B test_stats.py")).exit_code == 0:
            print(f"Kept {fork.keep().id}:\n{await fork.diff()}")


async def main() -> None:
    async with AsyncClient() as client, await client.create_session("broken") as session:
        await session.write("stats.py", BROKEN)
        await session.write("test_stats.py", TESTS)
        await asyncio.gather(*map(attempt, await session.fork(len(FIXES)), FIXES))


asyncio.run(main())
