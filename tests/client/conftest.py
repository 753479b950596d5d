import pytest

from casebook import Client


@pytest.fixture(scope="package")
def client(shared_service):
    with Client(shared_service.url) as opened:
        yield opened
