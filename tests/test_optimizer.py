import pytest
import torch

from inerd_train.training import optimizer
from inerd_train.training.optimizer import UnshardedAdamW


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_it_equals_clipping_and_adamw_on_float32_master_weights(dtype, monkeypatch):
    monkeypatch.setattr(optimizer, "CPU_SLICE", 32)
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.randn(shape).to(dtype)) for shape in ((20, 7), (5,))]
    masters = [torch.nn.Parameter(parameter.detach().float().clone()) for parameter in ours]
    tested = UnshardedAdamW([{"params": ours, "weight_decay": 0.1, "lr": 1e-3}], max_grad_norm=1.0)
    reference = torch.optim.AdamW(masters, lr=1e-3, weight_decay=0.1)
    for scale in (10, 0.01, 1, 3):
        for parameter, master in zip(ours, masters, strict=True):
            parameter.grad = (scale * torch.randn(parameter.shape)).to(dtype)
            master.grad = parameter.grad.float().clone()
        if scale == 1:
            ours[0].grad[3:11] = masters[0].grad[3:11] = 0
            ours[0].grad = ours[0].grad.to_sparse(1)
        norm = torch.nn.utils.clip_grad_norm_(masters, 1.0)
        tested.step()
        reference.step()
        torch.testing.assert_close(tested._global_grad_norm, norm)
    for parameter, master in zip(ours, masters, strict=True):
        torch.testing.assert_close(tested.state[parameter]["weight"], master.detach())
        torch.testing.assert_close(parameter, master.to(dtype))
