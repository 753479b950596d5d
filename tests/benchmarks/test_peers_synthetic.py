import pytest

from benchmarks import synthetic


@pytest.mark.parametrize(("method", "each_round"), [("CASE", 9), ("LinGapE", 21), ("LinGIFA", 90)])
def test_each_method_finds_the_top_arms_and_counts_its_comparisons(method, each_round):
    for seed in range(5):
        measures = synthetic.run(method, 10, seed)
        assert not measures.wrong
        assert measures.comparisons == each_round * (measures.pulls + 1)
