"""Prints each Avro value of argv, given as a schema and hex bytes, as fastavro reads it."""

import io
import json
import sys

import fastavro

for schema, value in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    body = io.BytesIO(bytes.fromhex(value))
    row = fastavro.schemaless_reader(body, fastavro.parse_schema(json.loads(schema)), None)
    assert not body.read(), "bytes are left over"
    print(json.dumps(row, default=str, ensure_ascii=False, separators=(",", ":")))
