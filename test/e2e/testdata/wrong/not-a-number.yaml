source:
  type: file
  path: input
  format: json
sink:
  type: table
  table: ice.db.events
checkpointIntervalMs: soon # want: checkpointIntervalMs | number
