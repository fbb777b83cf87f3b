"""Train one member of the lesion network, on one core.

python -m training.network PROJECTIONS MEMBER OUT
"""

import sys
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from training.augmenting import Pictures
from training.projections import MEMBERS, PARTS, TEST, read_parts
from training.unet import UNet

STEPS, BATCH = 6000, 8
LEARNING_RATE = 1.5e-3


def train(folder: Path, member: str, out: Path) -> None:
    seed = MEMBERS.index(member)
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    pictures = Pictures(read_parts(folder, set(PARTS) - {TEST, member}), seed)
    network = UNet().pretrained().to(memory_format=torch.channels_last)
    averaged = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.997), use_buffers=True)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, STEPS, pct_start=0.05)
    for step in range(1, STEPS + 1):
        suv, lesions, organs, known = pictures.batch(BATCH)
        with torch.autocast("cpu", torch.bfloat16):
            lesion_odds, organ_odds = network(suv)
        organ_losses = cross_entropy(organ_odds.float(), organs, reduction="none").mean((1, 2, 3))
        loss = _lesion_loss(lesion_odds.float(), lesions) + 4 * (organ_losses * known).mean()
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2)
        optimiser.step()
        schedule.step()
        averaged.update_parameters(network)
        if step % 250 == 0:
            print(f"{member}: step {step} of {STEPS}, loss {loss.item():.3f}", flush=True)
            torch.save(averaged.module.state_dict(), out)


def _lesion_loss(odds: Tensor, truth: Tensor) -> Tensor:
    """Dice for each picture, so that a small lesion counts as much as a large one."""
    found, pixels = odds.sigmoid(), (1, 2, 3)
    dice = (2 * (found * truth).sum(pixels) + 20) / ((found + truth).sum(pixels) + 20)
    has_lesion = truth.sum(pixels) > 0
    return ((1 - dice) * (0.2 + 0.8 * has_lesion)).mean() + 8 * cross_entropy(odds, truth)


if __name__ == "__main__":
    train(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
