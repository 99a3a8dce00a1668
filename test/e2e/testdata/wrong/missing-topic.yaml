source: {type: kafka, bootstrapServers: "127.0.0.1:1"} # want: source | topic
sink:
  type: table
  table: ice.db.events
