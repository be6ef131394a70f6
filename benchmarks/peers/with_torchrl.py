"""TorchRL, with whole stacks in tensor storage and fused Adam."""

from typing import Any

import torch
from serve import ALPHA, BATCH, EPS, LR, SYNC, Job, Update, serve, stacked
from tensordict import TensorDict
from tensordict.nn import CudaGraphModule
from torchrl.data import Categorical, LazyTensorStorage, TensorDictReplayBuffer
from torchrl.modules import MLP, ConvNet, QValueActor
from torchrl.objectives import DiscreteCQLLoss, DQNLoss, HardUpdate


def build(job: Job, data: Any) -> Update:
    device, switches = job["device"], job["switches"]
    stacks, count = torch.tensor(stacked(data)), len(data["actions"]) - 1
    ended = torch.tensor(data["terminals"])[:-1, None]
    outcome = {
        "pixels": stacks[1:],
        "reward": torch.tensor(data["rewards"])[:-1, None],
        "done": ended,
        "terminated": ended,
    }
    rows = {"pixels": stacks[:-1], "action": torch.tensor(data["actions"][:-1]).long()}
    buffer = TensorDictReplayBuffer(
        storage=LazyTensorStorage(count, device=device), batch_size=BATCH
    )
    buffer.extend(TensorDict(rows | {"next": outcome}, [count]))

    relu, num_actions = torch.nn.ReLU, int(data["num_actions"])
    network = torch.nn.Sequential(
        ConvNet(
            4,
            num_cells=[32, 64, 64],
            kernel_sizes=[8, 4, 3],
            strides=[4, 2, 1],
            activation_class=relu,
        ),
        MLP(3136, num_actions, num_cells=[512], activation_class=relu),
    ).to(device)
    actor = QValueActor(network, in_keys=["pixels"], spec=Categorical(num_actions))
    kind = DQNLoss if job["case"] == "dqn" else DiscreteCQLLoss
    loss = kind(actor, loss_function="smooth_l1", delay_value=True, action_space="categorical")
    sync = HardUpdate(loss, value_network_update_interval=SYNC)
    optimizer = torch.optim.Adam(
        loss.parameters(), LR, eps=EPS, fused=True, capturable=device == "cuda"
    )

    def learn(batch: TensorDict) -> TensorDict:
        batch = batch.copy()
        for key in ("pixels", ("next", "pixels")):
            batch[key] = batch[key] / 255
        with torch.autocast(device, torch.bfloat16, "autocast" in switches, cache_enabled=False):
            terms = loss(batch)
        total = (
            terms["loss"] if kind is DQNLoss else terms["loss_qvalue"] + ALPHA * terms["loss_cql"]
        )
        optimizer.zero_grad()
        total.backward()
        optimizer.step()
        return terms.detach()

    # As in its own sota-implementations: the whole update is compiled, and on a GPU recorded.
    step = torch.compile(learn) if "compile" in switches else learn
    step = CudaGraphModule(step, warmup=10) if device == "cuda" else step
    return lambda: (step(buffer.sample()), sync.step())


if __name__ == "__main__":
    serve("torchrl", build)
