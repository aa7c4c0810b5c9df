{{- /* These policies are a second defence: the fence and mutual TLS hold without them. */ -}}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "onggi.sandboxMetadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: onggi, app.kubernetes.io/component: workspace}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
          podSelector:
            matchLabels: {{- include "onggi.controllerLabels" . | nindent 14 }}
      ports: [{protocol: TCP, port: 15443}]
  egress:
    # The sidekick's resolver, which may be a pod, the node or a link-local cache.
    - ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
    - ports: [{protocol: TCP}]
      to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
        {{- range .Values.proxy.cidrs }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
        {{- if and .Values.proxy.secretName (not (or .Values.proxy.cidrs .Values.networkPolicy.extraEgress)) }}
        {{- fail "The NetworkPolicy would block a proxy at a private address. Put its addresses in proxy.cidrs, or a rule for its pods in networkPolicy.extraEgress." }}
        {{- end }}
        {{- range .Values.egress.internal }}
        {{- if contains "/" . }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- else if contains ":" . }}
        - ipBlock: {cidr: {{ printf "%s/128" . | quote }}}
        {{- else if regexMatch "^[0-9.]+$" . }}
        - ipBlock: {cidr: {{ printf "%s/32" . | quote }}}
        {{- else if not $.Values.networkPolicy.extraEgress }}
        {{- fail (printf "A NetworkPolicy cannot name the host %s in egress.internal, and would block it. Add a rule for its addresses to networkPolicy.extraEgress." .) }}
        {{- end }}
        {{- end }}
    {{- range .Values.networkPolicy.extraEgress }}
    - {{ toJson . }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "onggi.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "onggi.controllerLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{protocol: TCP, port: 7420}]
    {{- if .Values.metrics.enabled }}
    - ports: [{protocol: TCP, port: {{ .Values.metrics.port }}}]
      from:
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ include "onggi.sandboxNamespace" . | quote }}]}
    {{- end }}
{{- end }}
