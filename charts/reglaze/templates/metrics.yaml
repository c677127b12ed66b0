apiVersion: v1
kind: Service
metadata:
  {{- include "reglaze.metadata" (list $ "metrics") | nindent 2 }}
spec:
  clusterIP: None
  # The metrics of a pod that is not ready matter most.
  publishNotReadyAddresses: true
  selector:
    {{- include "reglaze.selector" . | nindent 4 }}
  ports:
    - { name: metrics, port: {{ int .Values.listen.port }}, targetPort: metrics }
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "reglaze.metadata" (list $ "metrics") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "reglaze.selector" . | nindent 6 }}
  podTargetLabels: [app.kubernetes.io/component]
  endpoints:
    - { port: metrics, path: /metrics, interval: {{ .Values.serviceMonitor.interval }} }
{{- end }}
