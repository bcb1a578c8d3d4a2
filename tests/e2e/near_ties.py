"""transformers' logits for a model that makes choices: of experts, of groups of experts, or of groups of positions.

Paceline's f16 keys and values move the scores of a choice a little. Where the last one chosen and the first one left
out are that close, either is right, and the two give logits far apart, in that row and through the cache in later ones.
So no row is excused. The reference is run again with such a tie broken the other way, and must then match everywhere.
"""

import numpy as np
import torch
from model_tools import IDS, TOLERANCE, row_errors, transformers_model
from torch.overrides import TorchFunctionMode

# A tie is this near or nearer, as a share of the last chosen score. It is one step of an f16 number.
NEAR = 2**-10


class Choices(TorchFunctionMode):
    """Watches each call of topk. `swapped` holds the pairs of a call and a row in which the runner-up is to win."""

    def __init__(self, rows, swapped):
        super().__init__()
        self.rows, self.swapped, self.margins = rows, swapped, []

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        if function not in (torch.topk, torch.Tensor.topk):
            return function(*arguments, **options)
        scores, count = arguments[0], options.get("k") or arguments[1]
        if scores.numel() != self.rows * scores.shape[-1] or count >= scores.shape[-1]:
            return function(*arguments, **options)
        values, indices = torch.topk(scores.reshape(self.rows, -1), count + 1)
        last, runner_up = values[:, -2], values[:, -1]
        rows = [row for call, row in self.swapped if call == len(self.margins)]
        self.margins.append(((last - runner_up) / last.abs()).nan_to_num(1, 1, 1).numpy())
        for chosen in (values, indices):
            chosen[rows, -2] = chosen[rows, -1]
        shape = (*scores.shape[:-1], count)
        return torch.return_types.topk((values[:, :-1].reshape(shape), indices[:, :-1].reshape(shape)))


def reference_for(got, folder, ids=IDS):
    """transformers' logits, with those ties broken the other way for which that brings a row nearer to `got`."""
    model = transformers_model(folder)

    def run(swapped):
        with torch.no_grad(), Choices(len(ids), swapped) as choices:
            wanted = model(torch.tensor([ids])).logits[0].numpy()
        return wanted, row_errors(got, wanted), np.array(choices.margins).reshape(-1, len(ids))

    swapped, tried = [], set()
    wanted, errors, margins = run(swapped)
    while True:
        ties = [(call, row) for call, row in np.argwhere(margins < NEAR).tolist() if errors[row] >= TOLERANCE]
        nearest = {tie[1]: tie for tie in sorted(set(ties) - tried, key=lambda tie: -margins[tie])}
        if not nearest:
            return wanted
        tried |= set(nearest.values())
        trial = run([*swapped, *nearest.values()])[1]
        swapped += [tie for row, tie in nearest.items() if trial[row] < errors[row] / 2]
        wanted, errors, margins = run(swapped)
