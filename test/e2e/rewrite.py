"""Act as another engine that rewrites tables' files, and tries again if it loses a race.

Usage: rewrite.py DATA_DIR TIMES TABLE...
"""

import sys

from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import CommitFailedException


def main() -> None:
    """Rewrite each table's rows in reverse order, so that no position stays."""
    data_dir, times, *names = sys.argv[1:]
    catalog = SqlCatalog("ice", uri=f"sqlite:///{data_dir}/catalog.db")
    for name in names * int(times):
        while True:
            table = catalog.load_table(name)
            rows = table.scan().to_arrow()
            try:
                table.overwrite(rows[::-1])
                break
            except CommitFailedException:
                pass


if __name__ == "__main__":
    main()
