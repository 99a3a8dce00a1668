"""Compare Iceberg tables with the PostgreSQL tables of the same names, cell by cell.

A table with __seq is replayed first, and each change must fit the row that it finds.
Prints each table's name and rows, or exits with the first difference.

Usage: replica.py POSTGRES_URL CATALOG PROPERTIES_JSON NAMESPACE TABLE...
"""

import json
import sys
from collections import Counter
from typing import Any

import psycopg2
from psycopg2 import sql
from pyiceberg.catalog import load_catalog

Row = tuple[Any, ...]

KEY = """
SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
WHERE indisprimary AND indrelid = %s::regclass
"""


def replay(changes: list[Row], columns: list[str], key: list[str]) -> list[Row]:
    """Apply rows that end in __op. A column named version must count a key's updates."""
    if not key:
        if any(change[-1] not in "rc" for change in changes):
            sys.exit("a table without a key is only replayed if it has only inserts")
        return [change[:-1] for change in changes]
    places = [columns.index(name) for name in key]
    version = columns.index("version") if "version" in columns else None
    rows: dict[Row, Row] = {}
    for change in changes:
        row, op = change[:-1], change[-1]
        at = tuple(row[i] for i in places)
        was = rows.pop(at, None)
        if (was is None) != (op in "rc"):
            sys.exit(f"{change} follows {was}")
        if was and op == "u" and version is not None and row[version] != was[version] + 1:
            sys.exit(f"{change} is not the next version of {was}")
        if op != "d":
            rows[at] = row
    return list(rows.values())


def main() -> None:
    """Compare each table."""
    url, name, properties, namespace, *tables = sys.argv[1:]
    catalog = load_catalog(name, **json.loads(properties))
    cursor = psycopg2.connect(url).cursor()
    for table in tables:
        cursor.execute(KEY, [table])
        key = [row[0] for row in cursor]
        cursor.execute(sql.SQL("SELECT * FROM {}").format(sql.Identifier(table)))
        columns = [column[0] for column in cursor.description or []]
        want = Counter(cursor)

        data = catalog.load_table((namespace, table)).scan().to_arrow()
        appended = "__seq" in data.column_names
        if appended:
            data = data.sort_by("__seq").select([*columns, "__op"])
        elif data.column_names != columns:
            sys.exit(f"{table} has the columns {data.column_names}, want {columns}")
        rows = list(zip(*(column.to_pylist() for column in data.columns), strict=True))
        got = Counter(replay(rows, columns, key) if appended else rows)
        if got != want:
            sys.exit(f"{table} lacks {list(want - got)[:5]} and has {list(got - want)[:5]} too")
        print(table, want.total())


if __name__ == "__main__":
    main()
