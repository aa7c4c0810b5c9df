{{- if .Values.workspaces.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "onggi.sandboxNamespace" . | quote }}
  labels:
    {{- include "onggi.labels" . | nindent 4 }}
    # For the one init container that installs the fence with NET_ADMIN.
    pod-security.kubernetes.io/enforce: privileged
  {{- include "onggi.kept" . | nindent 2 }}
{{- end }}
