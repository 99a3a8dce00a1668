# Watches an S3 prefix for files of JSON lines, and appends them to a table in
# a REST catalog. Set S3_ACCESS_KEY and S3_SECRET_KEY first.
name: invoices
connections:
  - id: store
    type: s3
    properties:
      endpoint: http://127.0.0.1:9000
      accessKey: ${S3_ACCESS_KEY}
      secretKey: ${S3_SECRET_KEY}
      region: us-east-1
      pathStyle: true
catalogs:
  - name: lake
    config:
      connector: iceberg
      catalog-type: rest
      uri: http://127.0.0.1:8181
      warehouse: s3://warehouse/
      s3.connectionId: store
source:
  type: file
  connectionId: store
  path: s3://landing/invoices/
  format: json
  schema: {amount: "DECIMAL(12,2)"}
sink:
  type: table
  table: lake.finance.invoices
