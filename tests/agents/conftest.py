import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parent))  # for `corridor`, which these tests share


@pytest.fixture(scope="session")
def corridor(tmp_path_factory):
    from corridor import write_corridor

    return write_corridor(tmp_path_factory.mktemp("data") / "corridor.h5")
