{{- /*
Every key derives from this secret: tokens', the channels' to running pods, and the store's. So it
is made once and read back ever after. Being immutable, it makes a tool that cannot read the
cluster fail rather than replace it.
*/ -}}
{{- $name := include "onggi.name" . }}
{{- $made := lookup "v1" "Secret" .Release.Namespace (printf "%s-keys" $name) | dig "data" "secret" "" }}
{{- if .Values.existingSecret }}
{{- $given := lookup "v1" "Secret" .Release.Namespace .Values.existingSecret | dig "data" "secret" "" }}
{{- if and $made (ne $made $given) }}
{{- fail (printf "The Secret %s would change this server's keys. Copy the key `secret` of %s-keys into it." .Values.existingSecret $name) }}
{{- end }}
{{- else }}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace $name }}
{{- $stored := lookup "v1" "PersistentVolumeClaim" .Release.Namespace (printf "%s-store" $name) }}
{{- if and (not $made) (or $running $stored) }}
{{- fail (printf "This server has had keys, but the Secret %s-keys is not there. Restore it, or set existingSecret." $name) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "onggi.metadata" (list . "-keys") | nindent 2 }}
  {{- include "onggi.kept" . | nindent 2 }}
immutable: true
data:
  secret: {{ $made | default (randAlphaNum 64 | b64enc) | quote }}
{{- end }}
