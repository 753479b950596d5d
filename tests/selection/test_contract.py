from tests.selection.contract import ProductContract


class TestCase(ProductContract):
    strategy = "case"


class TestCasePaper(ProductContract):
    strategy = "case-paper"


class TestHalving(ProductContract):
    strategy = "halving"
