source:
  type: file
  path: input
  format: json
sink:
  type: table
  table: ice.db.events
  partitionBy: [days_of(at)] # want: sink.partitionBy | day
