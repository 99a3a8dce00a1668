source:
  type: file
  path: input
  format: json
  maxDept: 5 # want: source.maxDept | "maxDepth"
sink:
  type: table
  table: ice.db.events
