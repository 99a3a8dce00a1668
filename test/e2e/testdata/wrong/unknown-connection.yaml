connections:
  - {id: kafka-prod, type: kafka, properties: {bootstrap.servers: "127.0.0.1:1"}}
source:
  type: kafka
  connectionId: kafka-prd # want: source.connectionId | kafka-prod
  topic: orders
sink:
  type: table
  table: ice.db.events
