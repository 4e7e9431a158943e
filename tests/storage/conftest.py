"""The servers last for all of these tests, each of which has its own table or prefix."""

import itertools

import pytest

from tests.storage.backends import Seaweed, StorageHome
from tests.support.paths import temporary_folder
from tests.support.postgres import Postgres


@pytest.fixture(scope="package")
def postgres():
    with temporary_folder() as folder, Postgres(folder) as server:
        yield server


@pytest.fixture(scope="package")
def s3():
    with temporary_folder() as folder, Seaweed(folder) as server:
        yield server


@pytest.fixture
def new_home(scratch):
    """Makes a home with these keys under `[storage]`."""
    numbers = itertools.count()
    return lambda storage: StorageHome(scratch / f"home-{next(numbers)}", storage)
