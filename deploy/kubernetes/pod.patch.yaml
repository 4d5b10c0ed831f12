# What every service's pod has in common. Kustomize merges it into each Deployment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: turnkeep
          env:
            - { name: TURNKEEP_CONFIG, value: /etc/turnkeep/config/turnkeep.yaml }
          ports:
            - { name: monitoring, containerPort: 9464 }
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
          resources:
            requests: { cpu: 100m, memory: 256Mi }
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
        - { name: nats-ca, secret: { secretName: turnkeep-nats-ca } }
        - { name: tmp, emptyDir: {} }
