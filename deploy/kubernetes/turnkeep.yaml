# The configuration of every service. Replace the addresses, and add your agents and webhooks.
provider: docker
nats:
  url: tls://nats-1:4222,tls://nats-2:4222,tls://nats-3:4222
  tls: { ca_file: /etc/turnkeep/nats/ca.crt }
  replicas: 3
store:
  type: s3
  bucket: my-turnkeep-checkpoints
  region: us-east-1
gateway:
  host: 0.0.0.0
  # Add the name that your ingress serves.
  allowed_hosts: [gateway, gateway.turnkeep, gateway.turnkeep.svc, gateway.turnkeep.svc.cluster.local]
monitoring:
  host: 0.0.0.0
  port: 9464
worker:
  # Keep each ScaledObject's targetQueryValue equal to this.
  max_concurrency: 8
  # Keep the workers' terminationGracePeriodSeconds a minute above this.
  drain_seconds: 600
docker:
  host: unix:///run/engine/docker.sock
  image: turnkeep-computer:pulled
agentcore:
  # As `turnkeep agentcore deploy` prints it.
  runtime_arn: arn:aws:bedrock-agentcore:us-east-1:000000000000:runtime/turnkeep-example
