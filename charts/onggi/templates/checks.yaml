{{- /* Values that the schema admits one by one, but that cannot work together. */ -}}
{{- if not (or .Values.images.registry (and .Values.images.controller .Values.images.workspace)) }}
{{- fail "Set images.registry to where you pushed onggi-controller and onggi-workspace. docs/kubernetes.md shows how to build them." }}
{{- end }}
{{- if and (gt (int .Values.controller.replicas) 1) (not .Values.postgres.secretName) }}
{{- fail "Replicas cannot share SQLite. Set postgres.secretName, or controller.replicas=1." }}
{{- end }}
{{- if eq (include "onggi.sandboxNamespace" .) .Release.Namespace }}
{{- fail "The sandbox namespace is privileged, and must not hold the controller and its keys. Set workspaces.namespace to another." }}
{{- end }}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) }}
{{- fail "An Ingress needs the server's host name. Set ingress.host." }}
{{- end }}
{{- if and (ne .Values.service.type "ClusterIP") (not (or .Values.tls.secretName .Values.tls.behindProxy)) }}
{{- fail "Keys would leave the cluster in the clear. Set tls.secretName, or tls.behindProxy=true if the load balancer ends TLS." }}
{{- end }}
{{- if and .Values.metrics.enabled (eq (int .Values.metrics.port) 7420) }}
{{- fail "7420 is the controller's own port. Set metrics.port to another." }}
{{- end }}
{{- if and .Values.hibernation.archiveAfterDays .Values.postgres.secretName (not .Values.snapshots.storage) }}
{{- fail "With PostgreSQL the controller has no volume to archive to. Set snapshots.storage." }}
{{- end }}
{{- if and (.Values.oidc).issuer (not (and .Values.oidc.clientId (or .Values.publicUrl .Values.ingress.enabled))) }}
{{- fail "Single sign-on needs oidc.clientId, and an address to return to: set publicUrl or use the Ingress." }}
{{- end }}
