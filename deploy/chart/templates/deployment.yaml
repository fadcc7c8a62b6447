{{- include "tagwire.validate" . }}
{{- $fullname := include "tagwire.fullname" . }}
{{- $registries := .Values.registries }}
{{- $docker := $registries.dockerConfig }}
{{- $hasDockerConfig := or $docker.secret $docker.credHelpers }}
{{- $signatures := .Values.signatures | default dict }}
{{- $trustedRoot := $signatures.trustedRoot | default dict }}
{{- $notify := include "tagwire.notifyConfig" . }}
{{- $helpers := .Values.credentialHelpers }}
{{- $hasHelpers := or $helpers.initContainers $helpers.volume -}}
apiVersion: apps/v1
kind: Deployment
{{ include "tagwire.metadata" (dict "root" .) }}
spec:
  replicas: {{ include "tagwire.replicas" . }}
  # A new pod is ready only once it has compiled every plugin.
  progressDeadlineSeconds: 1200
  strategy:
    type: RollingUpdate
    {{- if .Values.hostNetwork }}
    # An old pod must free its node's ports first.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "tagwire.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "tagwire.selectorLabels" . | fromYaml) .Values.podLabels | include "tagwire.textMap" | nindent 8 }}
      {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
      {{- with $signatures.pluginSigners }}
        {{- /* The signers are read at a start. */}}
        {{- $_ := set $annotations "checksum/plugin-signers" (toJson . | sha256sum) }}
      {{- end }}
      {{- with $notify }}
        {{- /* So is this file, though not the URLs. */}}
        {{- $_ := set $annotations "checksum/notify" (sha256sum .) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- include "tagwire.textMap" . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "tagwire.serviceAccountName" . | quote }}
      # Services named tagwire-… would add TAGWIRE_… variables, which is how flags are set.
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with $helpers.initContainers }}
      initContainers:
        {{- range . }}
        {{- $container := deepCopy . }}
        {{- $_ := set $container "securityContext" (mergeOverwrite (deepCopy $.Values.securityContext) (.securityContext | default dict)) }}
        {{- $_ = set $container "resources" (.resources | default $.Values.resources) }}
        {{- $_ = set $container "volumeMounts" (append (.volumeMounts | default list) (dict "name" "helpers" "mountPath" "/helpers")) }}
        - {{ toYaml $container | indent 10 | trim }}
        {{- end }}
      {{- end }}
      containers:
        - name: tagwire
          image: {{ include "tagwire.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
          args:
            - run
            - --plugins=/etc/tagwire/plugins
            - --cache-dir=/var/cache/tagwire
            - --leader-elect
            - {{ print "--lease-name=" $fullname | quote }}
            - {{ print "--poll-interval=" .Values.pollInterval | quote }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- range .Values.namespaces }}
            - {{ print "--namespace=" . | quote }}
            {{- end }}
            {{- with .Values.selector }}
            - {{ print "--selector=" . | quote }}
            {{- end }}
            {{- with int .Values.maxWritesPerSecond }}
            - {{ print "--max-writes-per-second=" . | quote }}
            {{- end }}
            {{- range (.Values.git).hosts }}
            - {{ print "--git-host=" . | quote }}
            {{- end }}
            {{- range $registries.insecure }}
            - {{ print "--insecure-registry=" . | quote }}
            {{- end }}
            {{- range $registries.allowed }}
            - {{ print "--allow-registry=" . | quote }}
            {{- end }}
            {{- if $registries.ca.configMap }}
            - --registry-ca=/etc/tagwire/registry-ca/ca.crt
            {{- end }}
            {{- if $trustedRoot.configMap }}
            - --trusted-root=/etc/tagwire/trusted-root/trusted_root.json
            {{- end }}
            {{- if $signatures.pluginSigners }}
            - --plugin-signers=/etc/tagwire/plugin-signers/signers.yaml
            {{- end }}
            {{- if $notify }}
            - --notify-config=/etc/tagwire/notify/notify.yaml
            {{- end }}
            {{- if .Values.changeCause }}
            - --change-cause
            {{- end }}
            {{- if eq (toString .Values.normalEvents) "false" }}
            - --no-normal-events
            {{- end }}
            {{- if $hasDockerConfig }}
            - --docker-config=/etc/tagwire/docker/config.json
            {{- end }}
            {{- range $docker.namespaces }}
            - {{ print "--docker-config-namespace=" . | quote }}
            {{- end }}
            {{- if .Values.webhooks.enabled }}
            - --webhook-token-file=/etc/tagwire/webhooks/token
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ include "tagwire.text" . | quote }}
            {{- end }}
          env:
            # The addresses are variables so that a flag in extraArgs can replace them.
            - name: TAGWIRE_LISTEN
              value: "0.0.0.0:{{ int .Values.metrics.port }}"
            {{- if .Values.webhooks.enabled }}
            - name: TAGWIRE_WEBHOOK_LISTEN
              value: "0.0.0.0:{{ int .Values.webhooks.port }}"
            - name: TAGWIRE_ADVERTISE_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- end }}
            {{- if $hasHelpers }}
            - name: PATH
              value: /helpers:/usr/local/bin:/usr/bin:/bin
            # Helpers keep their tokens under it.
            - name: HOME
              value: /home/tagwire
            {{- end }}
            {{- range .Values.env }}
            - name: {{ quote .name }}
              {{- if .valueFrom }}
              valueFrom: {{ toJson .valueFrom }}
              {{- else }}
              value: {{ dig "value" "" . | include "tagwire.text" | quote }}
              {{- end }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ int .Values.metrics.port }}}
            {{- if .Values.webhooks.enabled }}
            - {name: webhooks, containerPort: {{ int .Values.webhooks.port }}}
            {{- end }}
          # Only readiness waits for plugins, so a long compile is never killed.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: plugins, mountPath: /etc/tagwire/plugins, readOnly: true}
            - {name: cache, mountPath: /var/cache/tagwire}
            {{- if $registries.ca.configMap }}
            - {name: registry-ca, mountPath: /etc/tagwire/registry-ca, readOnly: true}
            {{- end }}
            {{- if $trustedRoot.configMap }}
            - {name: trusted-root, mountPath: /etc/tagwire/trusted-root, readOnly: true}
            {{- end }}
            {{- if $signatures.pluginSigners }}
            - {name: plugin-signers, mountPath: /etc/tagwire/plugin-signers, readOnly: true}
            {{- end }}
            {{- if $notify }}
            - {name: notify, mountPath: /etc/tagwire/notify, readOnly: true}
            {{- end }}
            {{- if $hasDockerConfig }}
            - {name: docker-config, mountPath: /etc/tagwire/docker, readOnly: true}
            {{- end }}
            {{- if .Values.webhooks.enabled }}
            - {name: webhook-token, mountPath: /etc/tagwire/webhooks, readOnly: true}
            {{- end }}
            {{- if $hasHelpers }}
            - {name: helpers, mountPath: /helpers, readOnly: true}
            - {name: home, mountPath: /home/tagwire}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: plugins
          {{- with .Values.pluginVolume }}
          {{- toYaml . | nindent 10 }}
          {{- else }}
          projected:
            sources:
              {{- range prepend .Values.pluginConfigMaps (print $fullname "-plugins") }}
              - configMap: {name: {{ quote . }}}
              {{- end }}
          {{- end }}
        # tagwire refuses a cache that its group can write to. An fsGroup makes a persistent volume
        # so at each mount, but is applied to an emptyDir only once, while that is still empty.
        - name: cache
          emptyDir: {sizeLimit: 1Gi}
        {{- if $registries.ca.configMap }}
        - name: registry-ca
          configMap:
            name: {{ quote $registries.ca.configMap }}
            items: [{key: {{ quote $registries.ca.key }}, path: ca.crt}]
        {{- end }}
        {{- if $trustedRoot.configMap }}
        - name: trusted-root
          configMap:
            name: {{ quote $trustedRoot.configMap }}
            items: [{key: {{ quote ($trustedRoot.key | default "trusted_root.json") }}, path: trusted_root.json}]
        {{- end }}
        {{- if $signatures.pluginSigners }}
        - name: plugin-signers
          configMap: {name: {{ print $fullname "-plugin-signers" | quote }}}
        {{- end }}
        {{- if $notify }}
        # A Secret that is missing costs its notifications, with a Warning, and does not stop the pod.
        - name: notify
          projected:
            sources:
              - configMap: {name: {{ print $fullname "-notify" | quote }}}
              {{- range $name, $endpoint := .Values.notifications.endpoints }}
              - secret:
                  name: {{ quote $endpoint.secret }}
                  optional: true
                  items: [{key: {{ quote ($endpoint.key | default "url") }}, path: {{ print "urls/" $name | quote }}}]
              {{- end }}
              {{- with .Values.notifications.cloudEvents }}
              - secret:
                  name: {{ quote .secret }}
                  optional: true
                  items: [{key: {{ quote (.key | default "url") }}, path: cloud-events}]
              {{- end }}
        {{- end }}
        {{- if $docker.secret }}
        - name: docker-config
          secret:
            secretName: {{ quote $docker.secret }}
            items: [{key: {{ quote $docker.key }}, path: config.json}]
        {{- else if $docker.credHelpers }}
        - name: docker-config
          configMap: {name: {{ print $fullname "-docker-config" | quote }}}
        {{- end }}
        {{- if .Values.webhooks.enabled }}
        - name: webhook-token
          secret:
            secretName: {{ quote .Values.webhooks.token.secret }}
            items: [{key: {{ quote .Values.webhooks.token.key }}, path: token}]
        {{- end }}
        {{- if $hasHelpers }}
        - name: helpers
          {{- $helpers.volume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        - name: home
          emptyDir: {sizeLimit: 64Mi}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- include "tagwire.textMap" . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          # Pods that a rollout is about to remove do not count.
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "tagwire.selectorLabels" . | nindent 14 }}
        {{- end }}
