# Computers are in AWS, so these workers need only credentials that may invoke the runtime.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandbox-agentcore
spec:
  selector:
    matchLabels: { app: sandbox-agentcore }
  template:
    metadata:
      labels: { app: sandbox-agentcore }
    spec:
      containers:
        - name: turnkeep
          image: turnkeep-service
          args: [serve, sandbox-agentcore]
          envFrom:
            - secretRef: { name: turnkeep-shared }
            - secretRef: { name: turnkeep-models }
      terminationGracePeriodSeconds: 660
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: sandbox-agentcore
spec:
  scaleTargetRef: { name: sandbox-agentcore }
  minReplicaCount: 1
  maxReplicaCount: 50
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # A worker that leaves takes its warm computers with it.
        scaleDown: { stabilizationWindowSeconds: 600 }
  triggers:
    - type: postgresql
      authenticationRef: { name: turnkeep-database }
      metadata:
        targetQueryValue: "8"
        query: >-
          select count(*) from turnkeep.turns where provider = 'agentcore'
          and (offerable_at is not null or status in ('starting', 'running', 'capturing'))
