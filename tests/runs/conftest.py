import pytest
from support import collect_file


@pytest.fixture(scope="session")
def cartpole(tmp_path_factory):
    """Its networks and episodes are small, so a whole run takes a fraction of a second."""
    out = tmp_path_factory.mktemp("data") / "cartpole.h5"
    return collect_file(out, env="CartPole-v1", policy="random", steps=400, emulators=2)
