{{- $replicas := deepCopy .Values.services }}
{{- range $provider, $count := .Values.workers }}
{{- $_ := set $replicas (printf "sandbox-%s" $provider) $count }}
{{- end }}
{{- $config := toYaml .Values.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: turnkeep
data:
  turnkeep.yaml: |
    {{- $config | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: { app: gateway }
  ports:
    - { name: http, port: 7777, targetPort: http }
{{- range $account := list "turnkeep" "turnkeep-worker" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  annotations: {{ toJson $.Values.serviceAccountAnnotations }}
{{- end }}
{{- range $name, $count := $replicas }}
{{- if $count }}
{{- $isWorker := hasPrefix "sandbox-" $name }}
{{- $makesPods := eq $name "sandbox-kubernetes" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  {{- if not (and $isWorker $.Values.autoscaling.enabled) }}
  replicas: {{ $count }}
  {{- end }}
  # The new pod is ready before the old one hands its work over.
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: {{ $name }} }
  template:
    metadata:
      labels: { app: {{ $name }}, app.kubernetes.io/name: turnkeep }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ $.Values.config.monitoring.port | quote }}
        turnkeep/config: {{ sha256sum $config }}
    spec:
      serviceAccountName: {{ $makesPods | ternary "turnkeep-worker" "turnkeep" }}
      automountServiceAccountToken: {{ $makesPods }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      nodeSelector: {{ toJson $.Values.nodeSelector }}
      tolerations: {{ toJson $.Values.tolerations }}
      {{- if $isWorker }}
      terminationGracePeriodSeconds: {{ add $.Values.config.worker.drain_seconds 60 }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: {{ $name }} }
      containers:
        - name: turnkeep
          image: {{ $.Values.image | quote }}
          args: [serve, {{ $name }}]
          env:
            - { name: TURNKEEP_CONFIG, value: /etc/turnkeep/config/turnkeep.yaml }
            {{- range $.Values.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom:
            - secretRef: { name: turnkeep-shared }
            - secretRef: { name: {{ $isWorker | ternary "turnkeep-models" "turnkeep-database" }} }
            {{- if eq $name "gateway" }}
            - secretRef: { name: turnkeep-gateway }
            {{- end }}
          ports:
            - { name: monitoring, containerPort: {{ $.Values.config.monitoring.port }} }
            {{- if eq $name "gateway" }}
            - { name: http, containerPort: 7777 }
          # The Service and the ingress go on sending requests for a moment after a pod is told to stop.
          lifecycle:
            preStop: { exec: { command: [sleep, "5"] } }
            {{- end }}
          startupProbe:
            httpGet: { path: /health, port: monitoring }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /health, port: monitoring }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /ready, port: monitoring }
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $.Values.resources }}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: config, mountPath: /etc/turnkeep/config }
            - { name: nats-ca, mountPath: /etc/turnkeep/nats }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: turnkeep } }
        - { name: nats-ca, secret: { secretName: turnkeep-nats-ca, optional: true } }
        - { name: tmp, emptyDir: {} }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app: {{ $name }} }
{{- end }}
{{- end }}
