source:
  type: file
  path: events.jsonl
sink:
  type: lance # want: sink.type | not built yet | type: table
