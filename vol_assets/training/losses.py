"""The loss: relative error in vol, and soft penalties on static arbitrage."""

import torch
from torch import Tensor


def smooth_absolute(error: Tensor, corner: float) -> Tensor:
    """|error|, rounded off below `corner`."""
    return (error * error + corner * corner).sqrt() - corner


def black_call(k: Tensor, total_vol: Tensor) -> Tensor:
    """Black's call price over the forward, differentiable."""
    d1 = total_vol / 2 - k / total_vol
    # erfc keeps its precision in the tail, where e^k magnifies it.
    return (torch.erfc(-d1 / 2**0.5) - k.exp() * torch.erfc((total_vol - d1) / 2**0.5)) / 2


def arbitrage_penalties(k: Tensor, total_vol: Tensor) -> Tensor:
    """Each surface's worst call spread, butterfly and calendar, as prices over the forward.

    The total vols are shaped (surface, maturity, strike), both ascending, with strikes in common.
    """
    strike, calls = k.exp(), black_call(k, total_vol)
    puts = calls + strike - 1
    spread = torch.maximum(calls - calls.cummin(-1).values, puts.cummax(-1).values - puts)
    left, right = strike.diff()[..., :-1], strike.diff()[..., 1:]
    chord = (right * calls[..., :-2] + left * calls[..., 2:]) / (left + right)
    butterfly = (calls[..., 1:-1] - chord).relu()
    calendar = calls.cummax(-2).values - calls
    return torch.stack([violation.amax((-2, -1)) for violation in (spread, butterfly, calendar)])
