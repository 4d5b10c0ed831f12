# docs/deployment.md explains these, and the secrets that the chart expects.
image: registry.example.com/turnkeep-service:0.1.0
imagePullSecrets: []

# Becomes turnkeep.yaml. Add the addresses of NATS and the store, and your agents.
config:
  provider: kubernetes
  gateway:
    host: 0.0.0.0
  monitoring:
    host: 0.0.0.0
    port: 9464
  worker:
    max_concurrency: 8
    drain_seconds: 600
  kubernetes:
    namespace: turnkeep-computers
    image: registry.example.com/turnkeep-computer:0.1.0

# Replicas. A service with none is left out.
services:
  scheduler: 2
  committer: 2
  checkpointer: 2
  gateway: 2
  notifier: 1
  forge: 1
workers:
  kubernetes: 2
  agentcore: 0

computers:
  # With false, make the namespace yourself. The chart still puts its Role and its NetworkPolicy there.
  createNamespace: true

# Scales the workers on the queue, from the number above up to this. It needs KEDA.
autoscaling:
  enabled: false
  maxReplicas: 50

monitoring:
  # A PodMonitor and a PrometheusRule, for the Prometheus Operator.
  prometheusOperator: false
  # A ConfigMap that Grafana's sidecar picks up.
  grafanaDashboard: false

# For every service's pod.
resources:
  requests: { cpu: 100m, memory: 256Mi }
env: []
nodeSelector: {}
tolerations: []
# For example, the role with which pods reach S3.
serviceAccountAnnotations: {}
