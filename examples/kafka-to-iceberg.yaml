# A topic of JSON events into a table that is partitioned by day. New fields
# become columns, and records that do not fit go to clicks_rejected.
name: clicks
source:
  type: kafka
  bootstrapServers: 127.0.0.1:9092
  topic: clicks
  format: json
  autoOffsetReset: earliest
  schema: {at: TIMESTAMP}
sink:
  type: table
  table: ice.web.clicks
  partitionBy: [day(at)]
  schemaEvolution: add
errorSink:
  type: table
  table: ice.web.clicks_rejected
checkpointIntervalMs: 5000
