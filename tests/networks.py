"""A torch model of the puck's world, apart from examples.py, which imports no torch."""

import torch
from torch import nn


class Seeing(nn.Module):
    """Its answers would change with its mode, and their last bits with threads and precision."""

    def __init__(self):
        super().__init__()
        self.eyes = nn.Sequential(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.Flatten())
        self.mixing = nn.Sequential(nn.Linear(32 * 14 * 14, 4), nn.Dropout())
        self.head = nn.Linear(20, 4)

    def score(self, query, tasks):
        frames = torch.from_numpy(query.frames(16)).to(query.device).movedim(3, 1) / 255
        actions = torch.from_numpy(query.actions).to(query.device).float().flatten(2)
        costs = (self.mixing(self.eyes(frames))[:, None] + self.head(actions)).square().sum(-1)
        return costs[:, None].expand(-1, len(tasks), -1)
