{{- if and .Values.keda.enabled .Values.hpa.enabled }}
{{- fail "keda and hpa would both scale the workers; enable one" }}
{{- end }}
{{- with .Values.keda }}
{{- if .enabled }}
{{- $trigger := dict
  "bootstrapServers" (required "keda.brokers is empty; give it the brokers of [kafka]" .brokers)
  "topic" (printf "%s.jobs" .topicPrefix)
  "consumerGroup" (printf "%s.workers" .topicPrefix)
  "lagThreshold" (int .lagThreshold | toString)
  "offsetResetPolicy" "earliest" }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "reglaze.metadata" (list $ "worker") | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "reglaze.name" $ }}-worker
  minReplicaCount: {{ int .minReplicas }}
  maxReplicaCount: {{ int .maxReplicas }}
  pollingInterval: 10
  triggers:
    - type: kafka
      metadata:
        {{- mergeOverwrite $trigger .metadata | toYaml | nindent 8 }}
      {{- with .authenticationRef }}
      authenticationRef:
        name: {{ quote . }}
      {{- end }}
{{- end }}
{{- end }}
{{- with .Values.hpa }}
{{- if .enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "reglaze.metadata" (list $ "worker") | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "reglaze.name" $ }}-worker
  minReplicas: {{ int .minReplicas }}
  maxReplicas: {{ int .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ int .targetCPUUtilizationPercentage }} }
{{- end }}
{{- end }}
