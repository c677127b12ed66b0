{{- range $role := list "coordinator" "worker" }}
{{- $own := get $.Values $role }}
{{- $memory := printf "%dMi" (add (mul $own.memoryMiB 2) 64) }}
{{- $resources := dict "requests" (dict "cpu" $own.cpu "memory" $memory) "limits" (dict "memory" $memory) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "reglaze.metadata" (list $ $role) | nindent 2 }}
spec:
  {{- if not (and (eq $role "worker") (or $.Values.keda.enabled $.Values.hpa.enabled)) }}
  replicas: {{ int $own.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "reglaze.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels:
        {{- include "reglaze.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
        {{- with $own.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/settings: {{ list $.Values.settings $.Values.flows | toJson | sha256sum | quote }}
        {{- with $own.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "reglaze.serviceAccount" (list $ $role) | quote }}
      # reglaze never calls Kubernetes. Workload identity projects a token of its own.
      automountServiceAccountToken: false
      # A Service called reglaze would otherwise set REGLAZE_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ int $.Values.terminationGracePeriodSeconds }}
      securityContext:
        {{- toYaml $.Values.podSecurityContext | nindent 8 }}
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key, $value := pick $own "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- if $value }}
      {{ $key }}:
        {{- toYaml $value | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: {{ $role }}
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [reglaze]
          args:
            - {{ $role }}
            - --config
            - /etc/reglaze/reglaze.toml
            {{- if eq $role "worker" }}
            - --jobs
            - {{ int $own.jobs | quote }}
            {{- end }}
          env:
            - name: REGLAZE_LISTEN
              value: {{ printf "%s:%d" $.Values.listen.host (int $.Values.listen.port) | quote }}
            - name: REGLAZE_MEMORY
              value: {{ int $own.memoryMiB }}MiB
            - name: REGLAZE_SPILL_DIR
              value: /var/spill
            - name: REGLAZE_LOG_FORMAT
              value: {{ $.Values.logFormat }}
            {{- with $.Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with $.Values.envFromSecrets }}
          envFrom:
            {{- range . }}
            - secretRef:
                name: {{ quote . }}
            {{- end }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: {{ int $.Values.listen.port }}
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 60
          # Lenient, since a job may keep every core busy.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- mergeOverwrite $resources $own.resources | toYaml | nindent 12 }}
          securityContext:
            {{- toYaml $.Values.securityContext | nindent 12 }}
          volumeMounts:
            - { name: settings, mountPath: /etc/reglaze, readOnly: true }
            - { name: spill, mountPath: /var/spill }
            - { name: tmp, mountPath: /tmp }
            {{- range $index, $secret := $.Values.fileSecrets }}
            - { name: secret-{{ $index }}, mountPath: /var/run/secrets/reglaze/{{ $secret }}, readOnly: true }
            {{- end }}
            {{- with $.Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: settings
          configMap:
            name: {{ include "reglaze.name" $ }}-settings
            items:
              - { key: reglaze.toml, path: reglaze.toml }
              {{- range $file, $_ := $.Values.flows }}
              - { key: flows.{{ $file }}, path: flows/{{ $file }} }
              {{- end }}
        - name: spill
          {{- $own.spill.volume | default (dict "emptyDir" (pick $own.spill "sizeLimit")) | toYaml | nindent 10 }}
        - name: tmp
          emptyDir: {}
        {{- range $index, $secret := $.Values.fileSecrets }}
        - name: secret-{{ $index }}
          secret:
            secretName: {{ quote $secret }}
        {{- end }}
        {{- with $.Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
