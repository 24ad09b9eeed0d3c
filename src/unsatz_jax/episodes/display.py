"""Results that a terminal prints and a notebook shows, singly or as the rows of one table."""

from collections.abc import Sequence

from unsatz_jax.data.blocks import Block, Lines, Table, as_html

_MOST_SHOWN = 200


def figure(value: float | None, form: str = "{:.3f}", missing: str = "") -> str:
    return missing if value is None else form.format(value)


class Shown:
    def blocks(self) -> list[Block]:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return as_html(self.blocks())


class Row(Shown):
    def cells(self) -> dict[str, str]:
        """By the names of their columns."""
        raise NotImplementedError

    def blocks(self) -> list[Block]:
        return [table([self])]


def table(rows: Sequence[Row]) -> Table:
    cells = [row.cells() for row in rows]
    return Table([list(cells[0]), *(list(each.values()) for each in cells)] if cells else [])


class Listing[Item: Row](list[Item], Shown):
    def blocks(self) -> list[Block]:
        return [table(self[:_MOST_SHOWN]), Lines([f"and {len(self) - _MOST_SHOWN:,} more"] * (len(self) > _MOST_SHOWN))]
