apiVersion: v1
kind: ServiceAccount
metadata: {{- include "onggi.metadata" (list . "") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "onggi.sandboxMetadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, create, patch, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "onggi.sandboxMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "onggi.name" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "onggi.name" . }}, namespace: {{ quote .Release.Namespace }}}
