source:
  type: file
  path: input
  format: json
operations:
  - type: SELECT
    value: id
  - type: FILTER
    value: id > > 1 # want: operations[1].value
sink:
  type: table
  table: ice.db.events
