{{- if not .Values.pluginVolume }}
{{- $files := dict }}
{{- range $name, $config := .Values.plugins }}
  {{- if not (kindIs "invalid" $config) }}
    {{- $_ := set $files (print $name ".yaml") (print (toYaml $config) "\n") }}
  {{- end }}
{{- end }}
{{- if and .Values.rbac.create (not .Values.prepull.enabled) (not (hasKey (.Values.plugins.health | default dict) "enabled")) }}
  {{- $_ := set $files "health.yaml" (print (toYaml (merge (dict "enabled" false) (.Values.plugins.health | default dict))) "\n") }}
{{- end }}
# Made even when empty, so that the first plugin needs no restart either.
apiVersion: v1
kind: ConfigMap
{{ include "tagwire.metadata" (dict "root" . "suffix" "-plugins") }}
{{- with $files }}
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.registries.dockerConfig.credHelpers }}
---
apiVersion: v1
kind: ConfigMap
{{ include "tagwire.metadata" (dict "root" $ "suffix" "-docker-config") }}
data:
  config.json: {{ dict "credHelpers" . | toJson | quote }}
{{- end }}
{{- with (.Values.signatures | default dict).pluginSigners }}
---
apiVersion: v1
kind: ConfigMap
{{ include "tagwire.metadata" (dict "root" $ "suffix" "-plugin-signers") }}
data:
  signers.yaml: {{ toYaml . | quote }}
{{- end }}
{{- with include "tagwire.notifyConfig" . }}
---
apiVersion: v1
kind: ConfigMap
{{ include "tagwire.metadata" (dict "root" $ "suffix" "-notify") }}
data:
  notify.yaml: {{ quote . }}
{{- end }}
