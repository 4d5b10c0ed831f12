# The services that need the database. pod.patch.yaml adds their configuration and probes.
apiVersion: v1
kind: Namespace
metadata:
  name: turnkeep
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler
spec:
  replicas: 2
  selector:
    matchLabels: { app: scheduler }
  template:
    metadata:
      labels: { app: scheduler }
    spec:
      containers:
        - name: turnkeep
          image: turnkeep-service
          args: [serve, scheduler]
          envFrom:
            - secretRef: { name: turnkeep-shared }
            - secretRef: { name: turnkeep-database }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: committer
spec:
  replicas: 2
  selector:
    matchLabels: { app: committer }
  template:
    metadata:
      labels: { app: committer }
    spec:
      containers:
        - name: turnkeep
          image: turnkeep-service
          args: [serve, committer]
          envFrom:
            - secretRef: { name: turnkeep-shared }
            - secretRef: { name: turnkeep-database }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkpointer
spec:
  replicas: 2
  selector:
    matchLabels: { app: checkpointer }
  template:
    metadata:
      labels: { app: checkpointer }
    spec:
      containers:
        - name: turnkeep
          image: turnkeep-service
          args: [serve, checkpointer]
          envFrom:
            - secretRef: { name: turnkeep-shared }
            - secretRef: { name: turnkeep-database }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notifier
spec:
  replicas: 1
  selector:
    matchLabels: { app: notifier }
  template:
    metadata:
      labels: { app: notifier }
    spec:
      containers:
        - name: turnkeep
          image: turnkeep-service
          args: [serve, notifier]
          envFrom:
            - secretRef: { name: turnkeep-shared }
            - secretRef: { name: turnkeep-database }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: forge
spec:
  replicas: 1
  selector:
    matchLabels: { app: forge }
  template:
    metadata:
      labels: { app: forge }
    spec:
      containers:
        - name: turnkeep
          image: turnkeep-service
          args: [serve, forge]
          envFrom:
            - secretRef: { name: turnkeep-shared }
            - secretRef: { name: turnkeep-database }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  selector:
    matchLabels: { app: gateway }
  template:
    metadata:
      labels: { app: gateway }
    spec:
      containers:
        - name: turnkeep
          image: turnkeep-service
          args: [serve, gateway]
          envFrom:
            - secretRef: { name: turnkeep-shared }
            - secretRef: { name: turnkeep-database }
            - secretRef: { name: turnkeep-gateway }
          ports:
            - { name: http, containerPort: 7777 }
          # The Service and the ingress go on sending requests for a moment after a pod is told to stop.
          lifecycle:
            preStop: { exec: { command: [sleep, "5"] } }
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: { app: gateway }
  ports:
    - { name: http, port: 7777, targetPort: http }
