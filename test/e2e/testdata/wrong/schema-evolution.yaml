source:
  type: file
  path: input
  format: json
sink:
  type: table
  table: ice.db.events
  schemaEvolution: strikt # want: sink.schemaEvolution | strict
