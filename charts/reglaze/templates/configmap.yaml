apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "reglaze.metadata" (list $ "settings") | nindent 2 }}
data:
  reglaze.toml: {{ required "settings is empty; pass --set-file settings=reglaze.toml" .Values.settings | toJson }}
  {{- range $file, $text := .Values.flows }}
  {{ printf "flows.%s" $file | toJson }}: {{ $text | toJson }}
  {{- end }}
