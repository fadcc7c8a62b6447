{{/* Short enough for a Service's name with "-webhooks" after it. */}}
{{- define "tagwire.fullname" -}}
{{- $usual := contains "tagwire" .Release.Name | ternary .Release.Name (printf "%s-tagwire" .Release.Name) -}}
{{- .Values.fullnameOverride | default $usual | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "tagwire.selectorLabels" -}}
app.kubernetes.io/name: tagwire
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tagwire.labels" -}}
{{ include "tagwire.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | quote }}
{{- end }}

{{/* Takes root, and optionally name, suffix, namespace ("" for none), labels and annotations. */}}
{{- define "tagwire.metadata" -}}
metadata:
  name: {{ .name | default (print (include "tagwire.fullname" .root) (.suffix | default "")) | quote }}
  {{- with dig "namespace" .root.Release.Namespace . }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- merge (include "tagwire.labels" .root | fromYaml) (.labels | default dict) | include "tagwire.textMap" | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- include "tagwire.textMap" . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* Helm makes numbers and booleans of some text, and toString would print 1e+06. */}}
{{- define "tagwire.text" -}}
{{- kindIs "string" . | ternary . (toJson .) -}}
{{- end }}

{{- define "tagwire.textMap" -}}
{{- $texts := dict -}}
{{- range $key, $value := . -}}
  {{- if not (kindIs "invalid" $value) -}}
    {{- $_ := include "tagwire.text" $value | set $texts $key -}}
  {{- end -}}
{{- end -}}
{{- toYaml $texts -}}
{{- end }}

{{- define "tagwire.image" -}}
{{- $image := .Values.image -}}
{{- $repository := required "set image.repository: no image of tagwire is published" $image.repository -}}
{{- if $image.digest -}}
  {{- printf "%s@%s" $repository $image.digest -}}
{{- else if kindIs "float64" $image.tag -}}
  {{- fail "quote image.tag, or use --set-string: as a number, 1.0 would become 1" -}}
{{- else -}}
  {{- printf "%s:%s" $repository (toString $image.tag | default .Chart.AppVersion) -}}
{{- end -}}
{{- end }}

{{- define "tagwire.serviceAccountName" -}}
{{- if .Values.serviceAccount.create -}}
  {{- .Values.serviceAccount.name | default (include "tagwire.fullname" .) -}}
{{- else -}}
  {{- required "set serviceAccount.name, or serviceAccount.create" .Values.serviceAccount.name -}}
{{- end -}}
{{- end }}

{{- define "tagwire.replicas" -}}
{{- .Values.dryRun | ternary (min 1 .Values.replicas) (int .Values.replicas) -}}
{{- end }}

{{/* Only OpenShift's own API server has this kind. */}}
{{- define "tagwire.isOpenShift" -}}
{{- if .Capabilities.APIVersions.Has "image.openshift.io/v1/ImageStreamImport" }}true{{ end -}}
{{- end }}

{{/* Refuses values that would otherwise be ignored, or fail only in the pod. */}}
{{- define "tagwire.validate" -}}
{{- if .Values.pluginVolume -}}
  {{- if .Values.pluginConfigMaps -}}
    {{- fail "set pluginVolume or pluginConfigMaps, not both" -}}
  {{- end -}}
  {{- range $name, $config := .Values.plugins -}}
    {{- if omit ($config | default dict) "enabled" "settings" -}}
      {{- fail (printf "with pluginVolume, plugins.%s only decides the RBAC, by enabled and settings; put the rest in the volume's %s.yaml" $name $name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- with .Values.registries.dockerConfig -}}
  {{- if and .secret .credHelpers -}}
    {{- fail "set secret or credHelpers in registries.dockerConfig, not both" -}}
  {{- else if and .namespaces (not (or .secret .credHelpers)) -}}
    {{- fail "registries.dockerConfig.namespaces needs secret or credHelpers beside it" -}}
  {{- end -}}
{{- end -}}
{{- if .Values.webhooks.enabled -}}
  {{- if not .Values.webhooks.token.secret -}}
    {{- fail "set webhooks.token.secret to the name of a Secret that holds the token" -}}
  {{- else if eq (int .Values.webhooks.port) (int .Values.metrics.port) -}}
    {{- fail "webhooks.port and metrics.port must differ" -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* The file of --notify-config. It is empty if there is nothing to notify. */}}
{{- define "tagwire.notifyConfig" -}}
{{- $given := .Values.notifications | default dict -}}
{{- $config := dict -}}
{{- range $name, $endpoint := $given.endpoints -}}
  {{- $entry := set (pick $endpoint "format" "namespaces") "urlFile" (print "/etc/tagwire/notify/urls/" $name) -}}
  {{- $_ := set $config "endpoints" (set ($config.endpoints | default dict) $name $entry) -}}
{{- end -}}
{{- with $given.default -}}
  {{- range . -}}
    {{- if not (hasKey ($given.endpoints | default dict) .endpoint) -}}
      {{- fail (printf "notifications.default names %s, which is not in notifications.endpoints" .endpoint) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $config "default" . -}}
{{- end -}}
{{- with $given.cloudEvents -}}
  {{- $_ := required "set notifications.cloudEvents.secret" .secret -}}
  {{- $_ = set $config "cloudEvents" (set (pick . "namespaces") "urlFile" "/etc/tagwire/notify/cloud-events") -}}
{{- end -}}
{{- if and $config $given.cluster -}}
  {{- $_ := set $config "cluster" $given.cluster -}}
{{- end -}}
{{- with $config }}{{ toJson . }}{{ end -}}
{{- end }}
