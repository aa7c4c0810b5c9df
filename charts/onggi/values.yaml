# values.schema.json describes every value. Only images.registry is required.

images:
  registry: ""
  tag: ""
  controller: ""
  workspace: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# With neither `tls` nor `ingress`, the server answers only through `kubectl port-forward`.
tls:
  secretName: ""
  behindProxy: false
ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecretName: ""
  annotations: {}
service:
  type: ClusterIP
  port: 7420
  annotations: {}
domain: ""
publicUrl: ""

# Nobody may join until one of the `allowed` lists names them.
oidc:
  issuer: ""
  clientId: ""
  secretName: ""
  secretKey: clientSecret
  scopes: []
  allowedEmails: []
  allowedDomains: []
  allowedGroups: []
  groupsClaim: ""
  organization: ""
  keyDays: 30

existingSecret: ""
sqlite:
  size: 2Gi
  storageClass: ""
postgres:
  secretName: ""
  secretKey: uri

controller:
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  annotations: {}
  env: []
  volumes: []
  volumeMounts: []

workspaces:
  namespace: ""
  createNamespace: true
  image: ""
  storageClass: ""
  runtimeClass: ""
  nodeSelector: {}
  tolerations: []
  annotations: {}
  defaults: {}
  warmPool: []
  mirrors: {}
  # The images that templates name. `default` stands for names with no registry.
  defaultImage: ""
  imageRegistries: [default]
  imageLoginsSecret: ""
  imageMaxSize: ""

hibernation:
  idleTimeout: 3600
  archiveAfterDays: 0
  deleteAfterDays: 0

trash:
  days: 7

# With PostgreSQL and no `storage`, snapshots, forks and archives are refused.
snapshots:
  storage: ""
  maxSize: ""
  endpoint: ""
  region: ""
  credentialsSecret: ""

egress:
  internal: []
  closed: []
  grants: true

proxy:
  secretName: ""
  secretKey: url
  noProxy: []
  cidrs: []
companyCA: ""

networkPolicy:
  enabled: true
  extraEgress: []

metrics:
  enabled: true
  port: 9420
