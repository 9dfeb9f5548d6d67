"""Nearest neighbours, for chamfer losses."""

import torch
from scipy.spatial import KDTree
from torch import Tensor


def nearest(points: Tensor, among: Tensor) -> Tensor:
    if not points.is_cpu:
        return torch.cdist(points.detach(), among.detach()).argmin(dim=1)
    tree = KDTree(among.detach().numpy(), balanced_tree=False, compact_nodes=False)
    return torch.as_tensor(tree.query(points.detach().numpy())[1])
