source:
  type: file
  path: ${INPUT_FOLDER} # want: source.path | INPUT_FOLDER
sink:
  type: table
  table: ice.db.events
