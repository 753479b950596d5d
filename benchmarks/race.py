"""Which family of recipes a default job serves, on mock models for which the best is known.

python -m benchmarks.race [--jobs 20]
"""

import argparse
from statistics import fmean

from benchmarks.rig import service
from tests.support import simulated
from tests.support.mock_llm import MockLlm
from tests.support.tickets import ALL_ROWS

CASES = [
    ("Zero-shot", simulated.hurt_by_examples, (200, 1000)),
    ("Retrieval", simulated.copier, (200, 1000)),
    ("A fixed subset", simulated.taught_by_few, (1000,)),
    ("None", simulated.indifferent, (200,)),
]


def family(recipe: dict) -> str:
    if recipe["subsets"]:
        return "A fixed subset"
    return "Retrieval" if recipe["shots"] else "Zero-shot"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=20)
    seeds = range(parser.parse_args().jobs)
    print("| Best family | Budget | It was served | `ahead` | Calls spent | On subsets |")
    print("|---" * 6 + "|")
    with service(celery=False) as cluster, MockLlm() as llm:
        api = cluster.api
        body = {"dataset": api.upload(ALL_ROWS), "llm": {"base_url": llm.url, "model": "mock"}}
        for best, llm.behaviour, budgets in CASES:
            for calls in budgets:
                settings = body | {"budget": {"max_calls": calls}}
                jobs = [api.run(settings | {"search": {"seed": seed}}) for seed in seeds]
                served = sum(family(api.result(job["id"])["recipe"]) == best for job in jobs)
                ahead = sum(job["advice"]["outcome"] == "ahead" for job in jobs)
                spent = fmean(job["usage"]["calls"] for job in jobs)
                searched = fmean(api.searched_calls(job["id"]) for job in jobs)
                share = "" if best == "None" else f"{served} of {len(jobs)}"
                print(
                    f"| {best} | {calls:,} | {share} "
                    f"| {ahead} of {len(jobs)} | {spent:.0f} | {searched:.0f} |",
                    flush=True,
                )
                llm.requests.clear()


if __name__ == "__main__":
    main()
