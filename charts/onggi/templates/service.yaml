{{- if include "onggi.exposed" . }}
apiVersion: v1
kind: Service
metadata:
  {{- include "onggi.metadata" (list . "") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "onggi.controllerLabels" . | nindent 4 }}
  ports:
    # Some proxies take the backend's protocol from the port's name.
    - name: {{ empty .Values.tls.secretName | ternary "http" "https" }}
      port: {{ .Values.service.port }}
      targetPort: api
{{- end }}
