import numpy as np
import pytest
import torch

from offline_dqn.data.row_choice import MixedRows, UniformRows, WeightedRows


@pytest.mark.parametrize("size", [5, 33, 2000])
def test_prioritised_draws_follow_the_priorities(size):
    torch.manual_seed(0)
    tree, rows = (
        WeightedRows(size, 0.5, torch.device("cpu")),
        torch.tensor([0, 1, size // 2 + 1, size - 1]),
    )
    tree.admit_only(rows)
    tree.prioritise(rows[1:], torch.tensor([4.0, -9.0, 16.0]))
    shares = tree.draw(100_000).bincount(minlength=size) / 100_000
    np.testing.assert_allclose(shares[rows], [0.1, 0.2, 0.3, 0.4], atol=0.006)
    assert shares[rows].sum() == pytest.approx(1)
    np.testing.assert_allclose(
        tree.importance(rows, torch.tensor(0.5)), np.arange(1.0, 5) ** -0.5, 1e-6
    )

    tree.admit(torch.tensor([2, size - 1]), torch.tensor([True, False]))  # the newcomer weighs 4
    shares = tree.draw(100_000).bincount(minlength=size) / 100_000
    assert (shares[2], shares[-1]) == pytest.approx((0.4, 0), abs=0.006)


def test_mixed_rows_keep_their_share():
    torch.manual_seed(0)
    rows = MixedRows(UniformRows(torch.tensor([0])), UniformRows(torch.tensor([1])), 0.25)
    assert rows.draw(50_000).float().mean() == pytest.approx(0.25, abs=0.01)
