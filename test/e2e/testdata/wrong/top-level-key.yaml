source:
  type: file
  path: input
  format: json
sink:
  type: table
  table: ice.db.events
checkpointIntervalMS: 100 # want: checkpointIntervalMS | "checkpointIntervalMs"
