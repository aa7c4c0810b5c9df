apiVersion: v1
kind: ServiceAccount
metadata: {{- include "onggi.metadata" (list . "") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "onggi.sandboxMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims, secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "onggi.sandboxMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "onggi.name" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "onggi.name" . }}, namespace: {{ quote .Release.Namespace }}}
