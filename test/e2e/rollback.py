"""Act as another engine, and undo a table's last commit.

Usage: rollback.py DATA_DIR TABLE
"""

import sys

from pyiceberg.catalog.sql import SqlCatalog


def main() -> None:
    """Make the snapshot before the last the table's head."""
    data_dir, name = sys.argv[1:]
    table = SqlCatalog("ice", uri=f"sqlite:///{data_dir}/catalog.db").load_table(name)
    table.manage_snapshots().rollback_to_snapshot(table.snapshots()[-2].snapshot_id).commit()


if __name__ == "__main__":
    main()
