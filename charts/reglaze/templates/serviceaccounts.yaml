{{- range $role := list "coordinator" "worker" }}
{{- $account := (get $.Values $role).serviceAccount }}
{{- if $account.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "reglaze.serviceAccount" (list $ $role) | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "reglaze.labels" $ | nindent 4 }}
  {{- with $account.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
