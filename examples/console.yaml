# Prints rows and stores none: a quick way to try a FILTER or a SELECT.
#   runnel run examples/console.yaml --until-idle --fresh
source:
  type: file
  path: examples/data/orders.jsonl
operations:
  - type: FILTER
    value: quantity > 1
  - type: SELECT
    value: order_id, item, quantity
sink:
  type: console
