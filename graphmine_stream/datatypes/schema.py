"""Column declarations for tables that are stored as a NamedTuple of arrays.

A table type declares each column once, as an annotated field:

    class Requests(NamedTuple):
        page: Annotated[Int32Array, Column("page", "<i4", is_name_id=True)]

Kernels and the type checker see an ordinary NamedTuple. Buffers, record dtypes, wire columns,
checkpoint keys and the handling of name ids are derived from the table's `Schema`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import get_type_hints

import numpy as np
from numpy.typing import ArrayLike

from graphmine_stream.primitives.array_types import AnyArray, BoolArray, Int32Array


class Granularity(Enum):
    """What one element of a column describes."""

    ROW = auto()  # one row of the table: a request or a session
    PAGE_VIEW = auto()  # one page view of a session
    OFFSETS = auto()  # a boundary between sessions in the PAGE_VIEW columns; one more than rows
    EVENT = auto()  # one step of a session that is not a page view
    EVENT_OFFSETS = auto()  # a boundary between sessions in the EVENT columns


OFFSET_GRANULARITIES = frozendict(
    {Granularity.OFFSETS: Granularity.PAGE_VIEW, Granularity.EVENT_OFFSETS: Granularity.EVENT}
)
"""By the granularity of an offsets column, the granularity of the columns that it divides."""


@dataclass(frozen=True)
class Column:
    """The declaration of one column.

    Attributes:
        stored_name: The column's name in checkpoints and Kafka messages. It is independent of the
            Python field name; changing it changes those formats.
        dtype: A NumPy type string, little-endian if it is wider than one byte.
        is_name_id: Whether each value is an id in a table of names, or NONE. Such a column is
            remapped between name tables, and keeps its names from being garbage-collected.
        granularity: What one element describes.
        default: The value that means "unknown", or None if the column is required.
    """

    stored_name: str
    dtype: str
    _: KW_ONLY
    is_name_id: bool = False
    granularity: Granularity = Granularity.ROW
    default: int | None = None


class Schema[T: tuple[AnyArray, ...]]:
    """The columns of a table type in field order, and the operations that apply to all of them."""

    def __init__(self, table_type: type[T]) -> None:
        """Read the annotations of the NamedTuple `table_type`.

        Raises:
            TypeError: A field has no `Column`, or two columns have the same stored name.
        """
        self._table_type: Callable[..., T] = table_type
        columns: dict[str, Column] = {}
        annotations = get_type_hints(table_type, include_extras=True)
        for field_name, annotation in annotations.items():
            field = f"{table_type.__name__}.{field_name}"
            match getattr(annotation, "__metadata__", ()):
                case (Column(stored_name=stored_name),) if stored_name in columns:
                    raise TypeError(f"{field} repeats the stored name {stored_name!r}")
                case (Column() as column,):
                    columns[column.stored_name] = column
                case _:
                    raise TypeError(f"{field} must be annotated with exactly one Column")
        self.columns = tuple(columns.values())
        self.field_names = tuple(annotations)
        self.name_id_columns = tuple(column for column in self.columns if column.is_name_id)

    def create_table(self, arrays: Iterable[AnyArray]) -> T:
        """Return a table of `arrays`, which are in field order."""
        return self._table_type(*arrays)

    def allocate_table(self, capacity: int) -> T:
        """Return a table with `capacity` uninitialized elements in every column."""
        return self.create_table(np.empty(capacity, column.dtype) for column in self.columns)

    def complete_table(
        self, values: Mapping[str, ArrayLike], lengths: Mapping[Granularity, int]
    ) -> T:
        """Return a table of `values`, by field name, with the default in every other column.

        `lengths` gives the number of elements of each granularity. Raise TypeError if a name is
        not a field, or a required column is missing.
        """
        if unknown_names := values.keys() - self.field_names:
            raise TypeError(f"unknown columns: {sorted(unknown_names)}")

        def build_array(name: str, column: Column) -> AnyArray:
            if name in values:
                return np.asarray(values[name], column.dtype)
            if column.default is None:
                raise TypeError(f"column {name!r} is required")
            return np.full(lengths[column.granularity], column.default, column.dtype)

        return self.create_table(map(build_array, self.field_names, self.columns, strict=True))

    def build_record_dtype(self, granularity: Granularity) -> np.dtype[np.void]:
        """Return an aligned record type with a field for each column of `granularity`."""
        fields = zip(self.field_names, self.columns, strict=True)
        return np.dtype(
            [(name, column.dtype) for name, column in fields if column.granularity is granularity],
            align=True,
        )

    def map_columns(self, table: T, function: Callable[[AnyArray], AnyArray]) -> T:
        """Return a table of `function` applied to each array of `table`."""
        return self.create_table(map(function, table))

    def iterate_columns(self, table: T) -> Iterable[tuple[Column, AnyArray]]:
        """Pair each column's declaration with its array in `table`."""
        return zip(self.columns, table, strict=True)

    def export_columns(self, table: T) -> dict[str, AnyArray]:
        """Return the arrays of `table` by stored name, in field order."""
        return {column.stored_name: array for column, array in self.iterate_columns(table)}

    def get_name_id_arrays(self, table: T) -> list[AnyArray]:
        """Return the arrays of `table` that hold name ids."""
        return [array for column, array in self.iterate_columns(table) if column.is_name_id]

    def remap_name_ids(self, table: T, id_map: Int32Array) -> T:
        """Return `table` with each name id `i` replaced by `id_map[i]`; other arrays are shared.

        NONE indexes the last element of `id_map`, which must therefore be NONE.
        """
        return self.create_table(
            id_map.take(array) if column.is_name_id else array
            for column, array in self.iterate_columns(table)
        )

    def mark_name_ids(self, table: T, used: BoolArray) -> None:
        """Set `used[i]` for each name id in `table`. `used` has an extra last element for NONE."""
        for array in self.get_name_id_arrays(table):
            used[array] = True
