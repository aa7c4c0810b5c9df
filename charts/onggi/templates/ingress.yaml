{{- with .Values.ingress }}
{{- if .enabled }}
{{- $hosts := list .host (and $.Values.domain (printf "*.%s" $.Values.domain)) | compact }}
{{- /* A terminal's WebSocket stays open for hours, and waking a workspace can take minutes. */}}
{{- $annotations := dict
  "nginx.ingress.kubernetes.io/proxy-read-timeout" "3600"
  "nginx.ingress.kubernetes.io/proxy-send-timeout" "3600"
  "nginx.ingress.kubernetes.io/backend-protocol" (empty $.Values.tls.secretName | ternary "HTTP" "HTTPS")
}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "onggi.metadata" (list $ "") | nindent 2 }}
  annotations: {{- mergeOverwrite $annotations .annotations | toYaml | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: {{ toJson $hosts }}
      {{- with .tlsSecretName }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "onggi.name" $ }}
                port: {number: {{ $.Values.service.port }}}
    {{- end }}
{{- end }}
{{- end }}
