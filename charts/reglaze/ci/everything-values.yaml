# Turns on every optional part but the HPA, which excludes KEDA.
settings: |
  state_url = "s3://lake/state"
  include = ["flows/*.toml"]

  [kafka]
  brokers = "kafka:9092"

  [connections.app]
  kind = "postgres"
  url = "${APP_URL}"

  [connections.lake]
  kind = "delta"
  url = "s3://lake/tables"
flows:
  deliveries.toml: |
    [flows.deliveries]
    source = { connection = "app", table = "public.deliveries" }
    destination = { connection = "lake", table = "deliveries" }
    write_strategy = "delete_insert"
    cursor_column = "delivery_date"
    lookback = "7d"
envFromSecrets: [app-database]
fileSecrets: [kafka.tls]
env:
  - { name: AWS_REGION, value: eu-west-1 }
worker:
  jobs: 2
  memoryMiB: 1024
  resources:
    limits: { cpu: 2 }
  serviceAccount:
    annotations: { eks.amazonaws.com/role-arn: "arn:aws:iam::000000000000:role/reglaze" }
keda:
  enabled: true
  brokers: kafka:9092
  authenticationRef: kafka
serviceMonitor:
  enabled: true
