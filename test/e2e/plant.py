"""Damage a replica: add one to a cell of the row with a given key.

Usage: plant.py DATA_DIR TABLE KEY_COLUMN KEY COLUMN
"""

import sys

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog


def main() -> None:
    """Write the table anew, with that one cell changed."""
    data_dir, name, key_column, key, column = sys.argv[1:]
    table = SqlCatalog("ice", uri=f"sqlite:///{data_dir}/catalog.db").load_table(name)
    rows = table.scan().to_arrow()
    cells = rows[column].to_pylist()
    cells[rows[key_column].to_pylist().index(int(key))] += 1
    field = rows.field(column)
    table.overwrite(rows.set_column(rows.column_names.index(column), field, pa.array(cells, field.type)))


if __name__ == "__main__":
    main()
