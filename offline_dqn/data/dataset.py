"""A dataset as users get it: the file, and ways to draw from it in PyTorch."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from offline_dqn.data.selection import Selection
from offline_dqn.errors import UserError
from offline_dqn.storage.dataset_file import DatasetFile

if TYPE_CHECKING:
    from offline_dqn.data.sampler import Batch


class Dataset(DatasetFile):
    def batches(
        self,
        batch_size: int = 32,
        n_step: int = 1,
        gamma: float = 0.99,
        seed: int = 0,
        device: str = "cpu",
    ) -> Iterator["Batch"]:
        """Uniformly drawn batches of tensors, without end, for a training loop of your own."""
        import torch

        from offline_dqn.data.row_choice import UniformRows
        from offline_dqn.data.sampler import Sampler

        if min(batch_size, n_step) < 1 or not 0 <= gamma <= 1:
            raise UserError("batch_size and n_step must be at least 1, and gamma from 0 to 1")
        everything = Selection([self])
        sampler = Sampler(everything.memories(torch.device(device)), n_step, gamma)
        rows = UniformRows(everything.rows().to(device), torch.Generator(device).manual_seed(seed))
        while True:
            yield sampler.batch(rows.draw(batch_size))
