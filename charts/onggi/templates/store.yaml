{{- if not .Values.postgres.secretName }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "onggi.metadata" (list . "-store") | nindent 2 }}
  {{- include "onggi.kept" . | nindent 2 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.sqlite.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .Values.sqlite.size }}
{{- end }}
