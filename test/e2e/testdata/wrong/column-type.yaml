source:
  type: file
  path: input
  format: json
  schema:
    amount: DECIMEL(12,2) # want: source.schema.amount | DECIMAL
sink:
  type: table
  table: ice.db.events
