"""Print Iceberg tables as JSON, in the shape of Table in iceberg.go.

Usage: read_iceberg.py CATALOG_NAME PROPERTIES_JSON TABLE...
"""

import base64
import datetime
import decimal
import json
import math
import sys

from pyiceberg.catalog import load_catalog
from pyiceberg.table import Table
from pyiceberg.types import IcebergType, ListType, MapType, StructType


def type_name(kind: IcebergType) -> str:
    """Spell a type without its field ids, which tests cannot predict."""
    if isinstance(kind, StructType):
        fields = ", ".join(f"{f.name}: {type_name(f.field_type)}" for f in kind.fields)
        return f"struct<{fields}>"
    if isinstance(kind, ListType):
        return f"list<{type_name(kind.element_type)}>"
    if isinstance(kind, MapType):
        return f"map<{type_name(kind.key_type)}, {type_name(kind.value_type)}>"
    return str(kind)


def plain(value: object) -> object:
    """Turn a value into one that JSON holds without loss."""
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
        case decimal.Decimal():
            return format(value, "f")
        case datetime.date() | datetime.time():
            return value.isoformat()
        case bytes():
            return base64.b64encode(value).decode()
        case _:
            return str(value)


def describe(table: Table) -> dict[str, object]:
    """Collect a table's rows and metadata."""
    schema = table.schema()
    files = [task.file for task in table.scan().plan_files()]
    snapshots = sorted(table.snapshots(), key=lambda s: s.sequence_number or 0)
    return {
        "rows": plain(table.scan().to_arrow().to_pylist()),
        "schema": [
            {"name": f.name, "type": type_name(f.field_type), "required": f.required} for f in schema.fields
        ],
        "partitions": [f"{f.transform}({schema.find_column_name(f.source_id)})" for f in table.spec().fields],
        "properties": table.properties,
        "snapshots": [
            {"id": s.snapshot_id, "summary": s.summary.model_dump(mode="json") if s.summary else {}}
            for s in snapshots
        ],
        "files": [
            {
                "path": f.file_path,
                "rows": f.record_count,
                "bytes": f.file_size_in_bytes,
                "partition": [plain(f.partition[i]) for i in range(len(f.partition))],
            }
            for f in files
        ],
    }


def main() -> None:
    """Describe each table named on the command line."""
    name, properties, *tables = sys.argv[1:]
    catalog = load_catalog(name, **json.loads(properties))
    print(json.dumps([describe(catalog.load_table(table)) for table in tables]))


if __name__ == "__main__":
    main()
