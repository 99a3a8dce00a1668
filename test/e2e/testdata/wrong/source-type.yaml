source:
  type: kafak # want: source.type | kafka
  topic: orders
sink:
  type: table
  table: ice.db.events
