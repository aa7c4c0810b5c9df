{{- $name := include "onggi.name" . }}
{{- $controller := .Values.controller }}
{{- $postgres := .Values.postgres.secretName }}
{{- $annotations := dict "checksum/settings" (include (print .Template.BasePath "/settings.yaml") . | sha256sum) }}
{{- if and .Values.metrics.enabled (include "onggi.exposed" .) }}
{{- $_ := merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" (toJson .Values.metrics.port)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "onggi.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ $controller.replicas }}
  strategy:
    {{- if $postgres }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
    {{- else }}
    type: Recreate # SQLite has one controller at a time
    {{- end }}
  selector:
    matchLabels: {{- include "onggi.controllerLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "onggi.controllerLabels" . | nindent 8 }}
      annotations: {{- mergeOverwrite $annotations $controller.annotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false # they would be named ONGGI_*, like the settings
      {{- with .Values.images.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with $controller.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with $controller.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "onggi.controllerLabels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: {{ include "onggi.image" (list . "controller") | quote }}
          imagePullPolicy: {{ .Values.images.pullPolicy }}
          command: [/opt/onggi/bin/python, -m, onggi_controller, serve]
          args: [--host={{ empty (include "onggi.exposed" .) | ternary "127.0.0.1" "0.0.0.0" }}, --port=7420]
          envFrom:
            - configMapRef: {name: {{ $name }}-settings}
            {{- with .Values.snapshots.credentialsSecret }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          env:
            - {name: ONGGI_HOME, value: /var/lib/onggi/state}
            {{- if $postgres }}
            - name: ONGGI_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ quote $postgres }}, key: {{ quote .Values.postgres.secretKey }}}
            {{- end }}
            {{- with .Values.proxy.secretName }}
            - name: ONGGI_PROXY
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: {{ quote $.Values.proxy.secretKey }}}
            {{- end }}
            {{- with .Values.workspaces.imageLoginsSecret }}
            - name: ONGGI_IMAGE_LOGINS
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: logins}
            {{- end }}
            {{- with (.Values.oidc).secretName }}
            - name: ONGGI_OIDC_CLIENT_SECRET
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: {{ quote $.Values.oidc.secretKey }}}
            {{- end }}
            {{- with .Values.snapshots.endpoint }}
            - {name: AWS_ENDPOINT_URL, value: {{ quote . }}}
            {{- end }}
            {{- with .Values.snapshots.region }}
            - {name: AWS_DEFAULT_REGION, value: {{ quote . }}}
            {{- end }}
            {{- range $controller.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: api, containerPort: 7420}
            {{- if .Values.metrics.enabled }}
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
            {{- end }}
          startupProbe:
            {{- include "onggi.probe" (list . "/healthz") | nindent 12 }}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            {{- include "onggi.probe" (list . "/healthz") | nindent 12 }}
            failureThreshold: 6
          readinessProbe:
            {{- include "onggi.probe" (list . "/readyz") | nindent 12 }}
          {{- if $postgres }}
          lifecycle:
            preStop: # goes on serving until the Service has stopped sending requests here
              sleep: {seconds: 3}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson $controller.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/onggi}
            - {name: tmp, mountPath: /tmp}
            - {name: keys, mountPath: /etc/onggi/keys, readOnly: true}
            {{- if .Values.workspaces.defaults }}
            - {name: defaults, mountPath: /etc/onggi/defaults, readOnly: true}
            {{- end }}
            {{- if .Values.tls.secretName }}
            - {name: tls, mountPath: /etc/onggi/tls, readOnly: true}
            {{- end }}
            {{- if .Values.companyCA }}
            - {name: company, mountPath: /etc/onggi/company, readOnly: true}
            {{- end }}
            {{- range $controller.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: state
          {{- if $postgres }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim: {claimName: {{ $name }}-store}
          {{- end }}
        - name: tmp
          emptyDir: {sizeLimit: 3Gi}
        - name: keys
          secret:
            secretName: {{ .Values.existingSecret | default (printf "%s-keys" $name) | quote }}
            items: [{key: secret, path: secret}]
            defaultMode: 288 # 0440
        {{- if .Values.workspaces.defaults }}
        - name: defaults
          configMap: {name: {{ $name }}-defaults}
        {{- end }}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 288}
        {{- end }}
        {{- if .Values.companyCA }}
        - name: company
          configMap: {name: {{ $name }}-company}
        {{- end }}
        {{- range $controller.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- if gt (int $controller.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "onggi.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "onggi.controllerLabels" . | nindent 6 }}
{{- end }}
