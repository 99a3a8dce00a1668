source:
  type: file
  path: input
  format: json
sink:
  type: table
  table: ize.db.events # want: sink.table | ize | ice
