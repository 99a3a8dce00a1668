"""Act as another engine: wait for a table's first commit, rewrite its files, and expire all older snapshots.

Usage: compact.py DATA_DIR TABLE
"""

import sys
import time

from pyiceberg.catalog.sql import SqlCatalog


def main() -> None:
    """Leave the same rows under a single snapshot that Runnel did not make."""
    data_dir, name = sys.argv[1:]
    catalog = SqlCatalog("ice", uri=f"sqlite:///{data_dir}/catalog.db")
    while not (catalog.table_exists(name) and catalog.load_table(name).snapshots()):
        time.sleep(0.1)
    table = catalog.load_table(name)
    table.overwrite(table.scan().to_arrow())
    older = [s.snapshot_id for s in table.snapshots() if s != table.current_snapshot()]
    table.maintenance.expire_snapshots().by_ids(older).commit()


if __name__ == "__main__":
    main()
