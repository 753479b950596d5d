from app.domain.result import Routing
from app.evaluation.routing import BEST, choose, routings

KNN_POOL = Routing(generator="knn-pool")


def test_every_generator_is_tried_and_a_lone_subset_is_not_routed():
    assert {each.generator for each in routings(5)} == {
        "best",
        "knn",
        "mmr",
        "knn-pool",
        "mmr-pool",
    }
    assert [each.subsets for each in routings(5) if each.generator == "knn"] == [2, 3, 5]
    assert [each.generator for each in routings(1)] == ["best", "knn-pool", "mmr-pool"]


def test_a_tie_goes_to_the_fixed_prompt():
    assert choose({routing: [1, 0] * 15 for routing in reversed(routings(5))}) == BEST


def test_plain_knn_is_chosen_when_it_is_clearly_best():
    scores = {routing: [1, 0, 0] * 10 for routing in routings(5)} | {KNN_POOL: [1, 1, 0] * 10}

    assert choose(scores) == KNN_POOL
