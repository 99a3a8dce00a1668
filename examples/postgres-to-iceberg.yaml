# Keeps an Iceberg copy of every table in a schema. The server needs
# wal_level = logical.
name: shop
source:
  type: cdc
  connector: postgres
  url: postgres://app@127.0.0.1:5432/shop
  password: change-me
  tables: [public.%]
  excludeTables: [public.tmp_%]
sink:
  type: table
  table: "ice.shop.{dataset}"
  write: {mode: cdc}
errorSink:
  type: table
  table: ice.shop.rejected
