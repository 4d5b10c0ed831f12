# Each worker has a Docker engine of its own, which listens on a socket that only this pod has.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandbox-docker
spec:
  selector:
    matchLabels: { app: sandbox-docker }
  template:
    metadata:
      labels: { app: sandbox-docker }
    spec:
      containers:
        - name: turnkeep
          image: turnkeep-service
          args: [serve, sandbox-docker]
          envFrom:
            - secretRef: { name: turnkeep-shared }
            - secretRef: { name: turnkeep-models }
          volumeMounts:
            - { name: socket, mountPath: /run/engine }
      terminationGracePeriodSeconds: 660
      initContainers:
        # As a sidecar, the engine outlives the worker's drain.
        - name: engine
          image: docker:28-dind
          restartPolicy: Always
          args: [dockerd, --host=unix:///run/engine/docker.sock, --group=1000]
          securityContext: { privileged: true }
          startupProbe:
            exec: { command: [docker, --host=unix:///run/engine/docker.sock, info] }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          # Computers keep their files in memory. Size this for your agents' limits, warm computers included.
          resources:
            requests: { cpu: "2", memory: 8Gi }
          volumeMounts:
            - { name: socket, mountPath: /run/engine }
            - { name: images, mountPath: /var/lib/docker }
        - name: pull
          image: docker:28-cli
          command: [sh, -ec, 'docker pull "$COMPUTER_IMAGE"; docker tag "$COMPUTER_IMAGE" turnkeep-computer:pulled']
          env:
            - { name: DOCKER_HOST, value: "unix:///run/engine/docker.sock" }
            - { name: DOCKER_CONFIG, value: /etc/registry }
          envFrom:
            - configMapRef: { name: turnkeep-computer }
          volumeMounts:
            - { name: socket, mountPath: /run/engine }
            - { name: registry, mountPath: /etc/registry }
      volumes:
        - { name: socket, emptyDir: {} }
        - { name: images, emptyDir: {} }
        - name: registry
          secret:
            secretName: turnkeep-registry
            items: [{ key: .dockerconfigjson, path: config.json }]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: sandbox-docker
spec:
  scaleTargetRef: { name: sandbox-docker }
  minReplicaCount: 1
  maxReplicaCount: 20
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
          select count(*) from turnkeep.turns where provider = 'docker'
          and (offerable_at is not null or status in ('starting', 'running', 'capturing'))
