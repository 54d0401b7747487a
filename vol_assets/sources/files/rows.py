"""The rows of one leg of a batch, read by role. A cell that matters is read rightly or refused."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from vol_assets.market.chain import ChainError
from vol_assets.sources.files.cells import parse_numbers
from vol_assets.sources.files.dates import Moments, parse_moments
from vol_assets.sources.files.layout import Leg
from vol_assets.sources.files.spelling import Spelling
from vol_assets.sources.files.tables import Batch


@dataclass(frozen=True)
class Rows:
    batch: Batch
    leg: Leg
    spelling: Spelling

    def __len__(self) -> int:
        return len(self.batch.lines)

    def has(self, role: str) -> bool:
        """Whether a column has this role, and a value in any row."""
        return self.cells(role).null_count < len(self)

    def cells(self, role: str) -> pa.Array:
        if role not in self.leg.columns:
            return pa.nulls(len(self), pa.string())
        return self.batch.cells[self.leg.columns[role]]

    def filled(self, role: str) -> np.ndarray:
        return self.cells(role).is_valid().to_numpy(zero_copy_only=False)

    def numbers(self, role: str) -> np.ndarray:
        return parse_numbers(self.cells(role), self.spelling.decimal_comma)

    def moments(self, role: str) -> Moments:
        return parse_moments(self.cells(role), self.spelling.day_first)

    def suggests_utc(self, role: str) -> bool:
        return self.spelling.table.layout.suggests_utc(self.leg.columns[role])

    def where(self, keep: np.ndarray) -> Self:
        return replace(self, batch=self.batch.where(keep))

    def with_roles(self, changes: dict[str, str | None]) -> Self:
        """Give columns another role, or none."""
        renamed = ((changes.get(role, role), i) for role, i in self.leg.columns.items())
        return replace(self, leg=replace(self.leg, columns={r: i for r, i in renamed if r}))

    def refuse(self, bad: np.ndarray, role: str, expected: str) -> None:
        """Raise for the first of the `bad` rows, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            name = self.spelling.table.layout.names[self.leg.columns[role]]
            text = self.cells(role)[row].as_py()
            found = "no value" if text is None else repr(text[:60])
            raise ChainError(
                f"line {self.batch.lines[row]} has {found} in column {name!r}, which should hold "
                f"{expected}. Correct the cell, or delete the row"
            )
