{{- if and .Values.rbac.create (include "tagwire.isClusterWide" .) (not .Values.dryRun) }}
{{- $aggregation := dict }}
{{- range list "view" "edit" "admin" }}
  {{- $_ := set $aggregation (print "rbac.authorization.k8s.io/aggregate-to-" .) "true" }}
{{- end }}
# For `tagwire get`, `status`, `explain` and `ui`. Listing inquiries would show other people's answers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "tagwire.metadata" (dict "root" . "namespace" "" "suffix" "-inquirer" "labels" $aggregation) }}
rules:
  - apiGroups: [tagwire.dev]
    resources: [inquiries]
    verbs: [create, get, delete]
  # For `tagwire rollout status`.
  - apiGroups: [tagwire.dev]
    resources: [updatepolicies, imagerollouts, imagerecords]
    verbs: [get, list, watch]
---
# It is not aggregated, or whoever can edit a workload could lift what a policy requires of it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "tagwire.metadata" (dict "root" . "namespace" "" "suffix" "-policy-editor") }}
rules:
  - apiGroups: [tagwire.dev]
    resources: [updatepolicies, clusterupdatepolicies]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# For `tagwire hold`, `block`, `approve`, `rollback` and `rollout`. It is not aggregated, or whoever
# can edit a workload could approve it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "tagwire.metadata" (dict "root" . "namespace" "" "suffix" "-operator") }}
rules:
  - apiGroups: [tagwire.dev]
    resources: [directives, clusterdirectives]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [tagwire.dev]
    resources: [inquiries, clusterinquiries]
    verbs: [create, get, delete]
  - apiGroups: [tagwire.dev]
    resources: [updatepolicies, clusterupdatepolicies, imagerollouts, clusterimagerollouts, imagerecords]
    verbs: [get, list, watch]
  - apiGroups: [tagwire.dev]
    resources: [imagerollouts/status, clusterimagerollouts/status]
    verbs: [patch]
  # The commands read the objects that they name, and a rollback patches them.
  {{- $verbs := .Values.rbac.operatorMayRollBack | ternary "[get, list, patch]" "[get, list]" }}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: {{ $verbs }}}
  - {apiGroups: [apps.openshift.io], resources: [deploymentconfigs], verbs: {{ $verbs }}}
  - {apiGroups: [batch], resources: [cronjobs], verbs: {{ $verbs }}}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: {{ $verbs }}}
  # A rollback also searches the other kinds that plugins handle, and names pods that are stuck.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
  - {apiGroups: [build.openshift.io], resources: [buildconfigs], verbs: [get, list]}
  - {apiGroups: [image.openshift.io], resources: [imagestreams], verbs: [get, list]}
  # `tagwire status` and `explain` show only what these would tell.
  - {apiGroups: [""], resources: [events], verbs: [list]}
{{- if not (include "tagwire.isOpenShift" .) }}
---
# OpenShift's own `view` and `edit` roles cover ImageStreams. These do the same elsewhere.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "tagwire.metadata" (dict "root" . "namespace" "" "suffix" "-stream-viewer" "labels" $aggregation) }}
rules:
  - {apiGroups: [image.openshift.io], resources: [imagestreams], verbs: [get, list, watch]}
---
# For `tagwire tag`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "tagwire.metadata" (dict "root" . "namespace" "" "suffix" "-stream-editor" "labels" (omit $aggregation "rbac.authorization.k8s.io/aggregate-to-view")) }}
rules:
  - apiGroups: [image.openshift.io]
    resources: [imagestreams]
    verbs: [get, list, watch, create, update, patch, delete]
{{- end }}
{{- end }}
