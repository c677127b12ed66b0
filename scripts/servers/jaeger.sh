# shellcheck shell=bash
# Jaeger, which takes OTLP over HTTP and answers queries. It is built from source once, which takes some minutes.

: "${cache:?}" "${run:?}"
jaeger_version=1.75.0
jaeger_home=$cache/jaeger-$jaeger_version

fetch_jaeger() { cached "$jaeger_home" go "Go 1.25 or later" build_jaeger; }

build_jaeger() {
  local program=github.com/jaegertracing/jaeger/cmd/jaeger
  go mod init jaeger-build && go get -tool "$program@v$jaeger_version" && CGO_ENABLED=0 go build -o bin/jaeger "$program"
}

start_jaeger() {
  local otlp grpc
  otlp=127.0.0.1:$(free_port) grpc=127.0.0.1:$(free_port) jaeger_query=127.0.0.1:$(free_port)
  cat >"$run/jaeger.yaml" <<SETTINGS
service:
  telemetry:
    metrics: { level: none }
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces: { receivers: [otlp], exporters: [jaeger_storage_exporter] }
receivers:
  otlp:
    protocols:
      http: { endpoint: "$otlp" }
exporters:
  jaeger_storage_exporter: { trace_storage: tests }
extensions:
  jaeger_storage:
    backends:
      tests:
        memory: { max_traces: 20000 }
  jaeger_query:
    storage: { traces: tests }
    http: { endpoint: "$jaeger_query" }
    grpc: { endpoint: "$grpc" }
SETTINGS
  # Otherwise Jaeger traces itself, to a collector that is not there.
  launch jaeger exec env OTEL_TRACES_SAMPLER=always_off "$jaeger_home/bin/jaeger" --config "$run/jaeger.yaml"
  offer JAEGER_OTLP "http://$otlp"
  offer JAEGER_QUERY "http://$jaeger_query"
}

ready_jaeger() { curl --silent --show-error --fail --noproxy '*' "http://$jaeger_query/api/services"; }
