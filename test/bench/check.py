"""Print the row count, checksum, size and codecs of the table bench.events as JSON.

The checksum is the one that events.go computes as it writes the events.

Usage: check.py FOLDER
"""

import json
import sys

import duckdb
import pyarrow.parquet
from pyiceberg.catalog.sql import SqlCatalog

CONTENTS = """
SELECT count(*), sum(('0x' || md5(concat_ws('|',
    event_id, ts, user_id, session, action, page, country, device, amount, signed_in))[:8])::UBIGINT)
FROM events
"""


def main() -> None:
    """Stream the table from PyIceberg through DuckDB."""
    table = SqlCatalog("ice", uri=f"sqlite:///{sys.argv[1]}/catalog.db").load_table("bench.events")
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute("SET enable_progress_bar = false")  # It would go to stdout.
    db.register("events", table.scan().to_arrow_batch_reader())
    rows, checksum = db.execute(CONTENTS).fetchall()[0]

    files = [task.file for task in table.scan().plan_files()]
    footers = [pyarrow.parquet.read_metadata(f.file_path.removeprefix("file://")) for f in files]
    codecs = {m.row_group(0).column(i).compression for m in footers for i in range(m.num_columns)}
    size = sum(f.file_size_in_bytes for f in files)
    print(json.dumps({"rows": rows, "checksum": checksum, "bytes": size, "codecs": sorted(codecs)}))


if __name__ == "__main__":
    main()
