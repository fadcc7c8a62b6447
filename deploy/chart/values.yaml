image:
  # Required: no image is published.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # sha256:…, which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

fullnameOverride: ""

# One leads, and the others stand by.
replicas: 2

# Log what would change. Runs one replica, with read-only RBAC and no alerts.
dryRun: false

# Watch only these, with a Role in each. Empty is all.
namespaces: []
# Handle only objects with these labels, such as "shard=a".
selector: ""

pollInterval: 1m
# 0 is no cap.
maxWritesPerSecond: 0

# Each entry is that plugin's NAME.yaml. A change reloads the plugin and restarts nothing.
# On by default: follow, health and, except on OpenShift, image-triggers, deployment-config,
# build-config and stream-import.
plugins: {}
#  keel: {enabled: true}
#  migration: {source: "oci://ghcr.io/acme/migration:1", grants: […]}

# Each entry is the spec of a ClusterUpdatePolicy with that name. With a `namespace` key, it is an
# UpdatePolicy there.
policies: {}
#  careful: {images: [ghcr.io/acme/*], rollout: {waves: [1, "25%"], onFailure: Rollback}}
#  prod: {namespace: prod, require: {healthyIn: {namespace: staging, for: 30m}}}

# Set kubernetes.io/change-cause with each update, unless a policy says otherwise.
changeCause: false
# If false, only Warnings become Events, which halves the requests for an update.
normalEvents: true

notifications:
  # What the messages call this cluster.
  cluster: ""
  # Each has a format (slack, teams, discord or json), and a Secret whose key `url` holds the URL.
  # With `namespaces`, it is only for those.
  endpoints: {}
  #  deploys: {format: slack, secret: slack-deploys}
  # As a policy's notify, for the objects that have no such policy.
  default: []
  #  - {endpoint: deploys, on: [Failed, RolledBack]}
  # A Secret with the URL that gets every transition as a CloudEvent.
  cloudEvents: {}

# Names of your own ConfigMaps, whose files join those of `plugins`.
pluginConfigMaps: []
# A volume source that is the whole plugins directory. `plugins` then only decides the RBAC.
pluginVolume: {}

prepull:
  # The rights to create pull pods. With `namespaces`, this also needs rbac.clusterRole.
  # If false, tagwire gets no rights on pods or nodes, except through plugins.health.enabled=true
  # and rbac.listNodes.
  enabled: true

imageStreams:
  # Left out anyway on OpenShift, and where the CRD is not this release's. An uninstall keeps it.
  installCRD: true

inquiries:
  # The admission policy that `tagwire status` and `explain` need. It is treated like that CRD, and
  # left out where the release may make nothing cluster-wide.
  installPolicy: true

rbac:
  create: true
  # Read Secrets and service accounts by name, to log in as each workload does.
  pullSecrets: true
  # With `namespaces`, still grant the cluster-wide part: cluster directives and policies, inquiries
  # and nodes.
  clusterRole: false
  # List Nodes for the platform check, even without pre-pulling.
  listNodes: false
  # For plugins that are not bundled, and settings that add kinds. See `tagwire plugin inspect`.
  extraRules: []
  # Let the operator role patch workloads, which `tagwire rollback` needs.
  operatorMayRollBack: true

serviceAccount:
  create: true
  # Defaults to the release's full name.
  name: ""
  # Such as eks.amazonaws.com/role-arn.
  annotations: {}

git:
  # HOST[:PORT] that policies may name in writeBack. Empty is none. It needs rbac.pullSecrets.
  hosts: []

registries:
  # HOST[:PORT] to speak plain HTTP to.
  insecure: []
  # HOST[:PORT] that may be asked. Empty is all.
  allowed: []
  # More PEM authorities to trust. They are read at a start.
  ca:
    configMap: ""
    key: ca.crt
  # The operator's own credentials: either a Secret or credHelpers.
  dockerConfig:
    secret: ""
    key: .dockerconfigjson
    # REGISTRY: HELPER, such as ecr-login.
    credHelpers: {}
    # Whose objects may use these credentials; "*" is all. A plugin's `source` always does.
    namespaces: []

signatures:
  # A trusted_root.json for keyless signatures, in place of Sigstore's public one. It is read at a start.
  trustedRoot:
    configMap: ""
    key: trusted_root.json
  # As a policy's signedBy: one of these must have signed each plugin that has a `source`.
  pluginSigners: []

# The programs in /helpers are on PATH.
credentialHelpers:
  # Containers that copy programs there. Each gets that mount, and securityContext as its default.
  initContainers: []
  # A volume source that already holds them.
  volume: {}

webhooks:
  enabled: false
  port: 9300
  # Required when enabled. It is read at a start.
  token:
    secret: ""
    key: token
  service:
    type: ClusterIP
    port: 80
    annotations: {}

metrics:
  # Also serves the probes.
  port: 8080

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # Put on both, for your Prometheus to select them by.
  labels: {}
  dashboard: false
  dashboardLabels:
    grafana_dashboard: "1"

# More flags of `tagwire run`, such as --log-format=json.
extraArgs: []
env: []
extraVolumes: []
extraVolumeMounts: []

resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    # Compiling a plugin takes far more than running it.
    memory: 1Gi

podLabels: {}
podAnnotations: {}

# No user or group is named: the image has its own, and OpenShift assigns others.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# Passes neither `restricted` nor `baseline` Pod Security.
hostNetwork: false

priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# Empty prefers a different node for each replica.
topologySpreadConstraints: []
# Made only for two replicas or more.
podDisruptionBudget: true
