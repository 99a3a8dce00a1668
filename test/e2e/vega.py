"""Make JSON lines of vega-datasets' files, and compare tables with those lines.

Usage: vega.py split SOURCE_FOLDER LINES_FOLDER
       vega.py compare LINES_FOLDER CATALOG_NAME PROPERTIES_JSON
"""

import json
import sys
from collections import Counter
from collections.abc import Hashable
from pathlib import Path

FILES = {"earthquakes": "earthquakes.json", "flights": "flights-20k.json", "movies": "movies.json"}


def split(source: str, folder: str) -> None:
    """Write each data set with a record on each line."""
    for name, file in FILES.items():
        data = json.loads(Path(source, file).read_bytes())
        records = data["features"] if isinstance(data, dict) else data
        lines = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        Path(folder, f"{name}.jsonl").write_text(lines, encoding="utf-8")


def frozen(value: object) -> Hashable:
    """Make a value countable. Python takes 2 and 2.0 for the same, as JSON does."""
    if isinstance(value, dict):
        return frozenset((key, frozen(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(frozen(item) for item in value)
    return value


def compare(folder: str, catalog_name: str, properties: str) -> None:
    """Print each table's row count, or exit with a difference."""
    from pyiceberg.catalog import load_catalog  # Slow, and split can do without.

    catalog = load_catalog(catalog_name, **json.loads(properties))
    for name in FILES:
        records = [json.loads(line) for line in Path(folder, f"{name}.jsonl").read_bytes().splitlines()]
        for record in records:
            # A few movies have a number for a title, in a column of text.
            if isinstance(record.get("Title"), int):
                record["Title"] = str(record["Title"])
        rows = catalog.load_table(f"vega.{name}").scan().to_arrow().to_pylist()
        want, got = Counter(map(frozen, records)), Counter(map(frozen, rows))
        if got != want:
            missing, extra = want - got, got - want
            sys.exit(
                f"{name}: {missing.total()} records are missing, such as {missing.most_common(1)}; "
                f"{extra.total()} rows are extra, such as {extra.most_common(1)}"
            )
        print(name, len(rows))


if __name__ == "__main__":
    if sys.argv[1] == "split":
        split(*sys.argv[2:])
    else:
        compare(*sys.argv[2:])
