import pytest
from corridor import write_corridor


@pytest.fixture(scope="session")
def corridor(tmp_path_factory):
    return write_corridor(tmp_path_factory.mktemp("data") / "corridor.h5")
