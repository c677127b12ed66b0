{{/* Short enough for "-coordinator" to follow within 63 characters. */}}
{{- define "reglaze.name" -}}
{{- ternary .Release.Name (printf "%s-reglaze" .Release.Name) (contains "reglaze" .Release.Name) | trunc 51 | trimSuffix "-" -}}
{{- end }}

{{- define "reglaze.selector" -}}
app.kubernetes.io/name: reglaze
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "reglaze.labels" -}}
{{ include "reglaze.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of a role's objects. Takes (list $ role). */}}
{{- define "reglaze.metadata" -}}
{{- $root := first . -}}
name: {{ include "reglaze.name" $root }}-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "reglaze.labels" $root | nindent 2 }}
  app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ role). */}}
{{- define "reglaze.serviceAccount" -}}
{{- $account := (get (first .).Values (last .)).serviceAccount -}}
{{- $account.name | default (ternary (printf "%s-%s" (include "reglaze.name" (first .)) (last .)) "default" $account.create) -}}
{{- end }}
