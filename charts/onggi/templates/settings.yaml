{{- /* In a ConfigMap, since a container's own `env` would expand $(...) in the operator's text. */ -}}
{{- $workspaces := .Values.workspaces }}
{{- $oidc := .Values.oidc | default dict }}
{{- $ours := include "onggi.image" (list . "workspace") }}
{{- $settings := dict
  "RUNTIME" "kubernetes"
  "LOG_FORMAT" "json"
  "SECRET_FILE" "/etc/onggi/keys/secret"
  "DEFAULTS" (and $workspaces.defaults "/etc/onggi/defaults/template.yaml")
  "TLS_CERT" (and .Values.tls.secretName "/etc/onggi/tls/tls.crt")
  "TLS_KEY" (and .Values.tls.secretName "/etc/onggi/tls/tls.key")
  "BEHIND_TLS_PROXY" (or .Values.tls.behindProxy .Values.ingress.enabled)
  "DOMAIN" .Values.domain
  "PUBLIC_URL" (.Values.publicUrl | default (and .Values.ingress.enabled (printf "https://%s" .Values.ingress.host)))
  "OIDC_ISSUER" $oidc.issuer
  "OIDC_CLIENT_ID" $oidc.clientId
  "OIDC_SCOPES" (join " " $oidc.scopes)
  "OIDC_ALLOWED_EMAILS" (join "," $oidc.allowedEmails)
  "OIDC_ALLOWED_DOMAINS" (join "," $oidc.allowedDomains)
  "OIDC_ALLOWED_GROUPS" (join "," $oidc.allowedGroups)
  "OIDC_GROUPS_CLAIM" $oidc.groupsClaim
  "OIDC_ORGANIZATION" $oidc.organization
  "OIDC_KEY_DAYS" (and $oidc.issuer $oidc.keyDays)
  "EGRESS_INTERNAL" (join "," .Values.egress.internal)
  "NO_PROXY" (join "," .Values.proxy.noProxy)
  "COMPANY_CA" (and .Values.companyCA "/etc/onggi/company/ca.crt")
  "EGRESS_GRANTS" (ternary "" "false" .Values.egress.grants)
  "METRICS_PORT" (and .Values.metrics.enabled .Values.metrics.port)
  "MIRRORS" $workspaces.mirrors
  "DEFAULT_IMAGE" $workspaces.defaultImage
  "IMAGE_REGISTRIES" (join "," $workspaces.imageRegistries | default "none")
  "IMAGE_MAX_SIZE" $workspaces.imageMaxSize
  "WARM_POOL" $workspaces.warmPool
  "START_TIMEOUT" $workspaces.startTimeout
  "INSTALL_TIMEOUT" $workspaces.installTimeout
  "IDLE_TIMEOUT" (toJson .Values.hibernation.idleTimeout)
  "ARCHIVE_AFTER_DAYS" .Values.hibernation.archiveAfterDays
  "DELETE_AFTER_DAYS" .Values.hibernation.deleteAfterDays
  "TRASH_DAYS" (and .Values.trash (toJson .Values.trash.days))
  "SNAPSHOT_STORAGE" (.Values.snapshots.storage | default (and .Values.postgres.secretName "none"))
  "SNAPSHOT_MAX_SIZE" .Values.snapshots.maxSize
  "KUBERNETES_NAMESPACE" (include "onggi.sandboxNamespace" .)
  "KUBERNETES_IMAGE" ($workspaces.image | default $ours)
  "KUBERNETES_SIDEKICK_IMAGE" $ours
  "KUBERNETES_IMAGE_PULL_POLICY" .Values.images.pullPolicy
  "KUBERNETES_PULL_SECRETS" .Values.images.pullSecrets
  "KUBERNETES_STORAGE_CLASS" $workspaces.storageClass
  "KUBERNETES_RUNTIME_CLASS" $workspaces.runtimeClass
  "KUBERNETES_NODE_SELECTOR" $workspaces.nodeSelector
  "KUBERNETES_TOLERATIONS" $workspaces.tolerations
  "KUBERNETES_ANNOTATIONS" $workspaces.annotations
  "KUBERNETES_SERVICE" (and (include "onggi.exposed" .) (printf "%s.%s.svc" (include "onggi.name" .) .Release.Namespace))
  "KUBERNETES_CLOSED" .Values.egress.closed
}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "onggi.metadata" (list . "-settings") | nindent 2 }}
data:
  {{- range $name, $value := $settings }}
  {{- if $value }}
  ONGGI_{{ $name }}: {{ kindIs "string" $value | ternary $value (toJson $value) | toJson }}
  {{- end }}
  {{- end }}
{{- with $workspaces.defaults }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "onggi.metadata" (list $ "-defaults") | nindent 2 }}
data:
  template.yaml: {{ toYaml . | toJson }}
{{- end }}
{{- with .Values.companyCA }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "onggi.metadata" (list $ "-company") | nindent 2 }}
data:
  ca.crt: {{ toJson . }}
{{- end }}
