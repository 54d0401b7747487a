"""SOAP (Vyas et al., 2024): Adam, run in the eigenbasis of Shampoo's preconditioner.

On smooth regression it reaches a few times less error than Adam in the same number of steps.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch

_MOMENTUM, _MEMORY = 0.97, 0.995
_REFRESH_EVERY = 25  # steps between updates of the eigenbases


class Soap:
    """Each parameter is taken as a matrix: its first axis by the rest.

    Parameters of one shape are stacked, since a small network's cost is mostly torch's calls.
    """

    def __init__(self, params: Iterable[torch.Tensor]) -> None:
        self._params = list(params)
        self._by_shape: dict[torch.Size, list[torch.Tensor]] = defaultdict(list)
        self._states: dict[torch.Size, dict[str, Any]] = defaultdict(dict)
        for p in self._params:
            self._by_shape[p.shape].append(p)

    @torch.no_grad()
    def step(self, loss: torch.Tensor, learning_rate: float) -> None:
        grad_of = dict(zip(self._params, torch.autograd.grad(loss, self._params), strict=True))
        for shape, alike in self._by_shape.items():
            grads = torch.stack([grad_of[p].reshape(len(p), -1) for p in alike])
            for p, update in zip(alike, _direction(self._states[shape], grads), strict=True):
                p.sub_(update.view_as(p), alpha=learning_rate)


def _direction(state: dict[str, Any], grad: torch.Tensor) -> torch.Tensor:
    if not state:
        state.update(step=0, mean=torch.zeros_like(grad), square=torch.zeros_like(grad))
        state["grams"] = [grad @ grad.mT, grad.mT @ grad]
        state["bases"] = [
            torch.linalg.eigh(gram.double())[1].flip(-1).to(grad) for gram in state["grams"]
        ]
        return torch.zeros_like(grad)  # a gradient is degenerate in its own eigenbasis
    state["step"] += 1
    step, (left, right) = state["step"], state["bases"]
    rotated = left.mT @ grad @ right
    state["mean"].lerp_(rotated, 1 - _MOMENTUM)
    state["square"].lerp_(rotated * rotated, 1 - _MEMORY)
    unbias = (1 - _MEMORY**step) ** 0.5 / (1 - _MOMENTUM**step)
    update = left @ (state["mean"] / state["square"].sqrt().add_(1e-15)) @ right.mT
    state["grams"][0].baddbmm_(grad, grad.mT, beta=_MEMORY, alpha=1 - _MEMORY)
    state["grams"][1].baddbmm_(grad.mT, grad, beta=_MEMORY, alpha=1 - _MEMORY)
    if step % _REFRESH_EVERY == 0 or step < _REFRESH_EVERY:
        _refresh(state)
    return update.mul_(unbias)


def _refresh(state: dict[str, Any]) -> None:
    """One step of orthogonal iteration on each basis, carrying Adam's moments along."""
    left, right = state["bases"]
    mean = left @ state["mean"] @ right.mT
    for axis, (gram, basis) in enumerate(zip(state["grams"], (left, right), strict=True)):
        image = gram @ basis
        order = (basis * image).sum(1, keepdim=True).argsort(descending=True)
        state["square"] = state["square"].take_along_dim(order if axis else order.mT, axis + 1)
        state["bases"][axis] = torch.linalg.qr(image.take_along_dim(order, 2))[0]
    state["mean"] = state["bases"][0].mT @ mean @ state["bases"][1]
