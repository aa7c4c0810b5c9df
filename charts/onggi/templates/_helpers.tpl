{{- define "onggi.name" -}}
{{- contains "onggi" .Release.Name | ternary .Release.Name (printf "%s-onggi" .Release.Name) -}}
{{- end -}}

{{- define "onggi.sandboxNamespace" -}}
{{- .Values.workspaces.namespace | default (printf "%s-sandboxes" .Release.Namespace) -}}
{{- end -}}

{{- define "onggi.image" -}}
{{- $root := index . 0 -}}
{{- $images := $root.Values.images -}}
{{- $usual := printf "%s/onggi-%s:%s" $images.registry (index . 1) ($images.tag | default $root.Chart.AppVersion) -}}
{{- get $images (index . 1) | default $usual -}}
{{- end -}}

{{- define "onggi.labels" -}}
app.kubernetes.io/name: onggi
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "onggi.controllerLabels" -}}
app.kubernetes.io/name: onggi
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: controller
{{- end -}}

{{/* For an object in the release's namespace; takes the root and a suffix for the name. */}}
{{- define "onggi.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "onggi.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels: {{- include "onggi.labels" $root | nindent 2 }}
{{- end -}}

{{- define "onggi.sandboxMetadata" -}}
name: {{ include "onggi.name" . }}
namespace: {{ include "onggi.sandboxNamespace" . | quote }}
labels: {{- include "onggi.labels" . | nindent 2 }}
{{- end -}}

{{/* Marks an object that holds data or keys, so that no uninstall or upgrade deletes it. */}}
{{- define "onggi.kept" -}}
annotations:
  helm.sh/resource-policy: keep
  argocd.argoproj.io/sync-options: Delete=false,Prune=false
{{- end -}}

{{/* Not empty if TLS protects the port, so that it may listen beyond the pod's loopback. */}}
{{- define "onggi.exposed" -}}
{{- if or .Values.tls.secretName .Values.tls.behindProxy .Values.ingress.enabled }}true{{ end -}}
{{- end -}}

{{- define "onggi.probe" -}}
{{- $root := index . 0 -}}
{{- if include "onggi.exposed" $root -}}
httpGet: {path: {{ index . 1 }}, port: api, scheme: {{ empty $root.Values.tls.secretName | ternary "HTTP" "HTTPS" }}}
{{- else -}}
exec: # the kubelet cannot dial the pod's loopback
  command:
    - /opt/onggi/bin/python
    - -ISc
    - import urllib.request as r; r.build_opener(r.ProxyHandler({})).open("http://127.0.0.1:7420{{ index . 1 }}")
{{- end }}
timeoutSeconds: 5
{{- end -}}
