{{- range $role := list "coordinator" "worker" }}
{{- $budget := (get $.Values $role).disruptionBudget }}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "reglaze.metadata" (list $ $role) | nindent 2 }}
spec:
  maxUnavailable: {{ toJson $budget.maxUnavailable }}
  # No pod is ready while Kafka is down, which must not keep a node from draining.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "reglaze.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
{{- end }}
{{- end }}
