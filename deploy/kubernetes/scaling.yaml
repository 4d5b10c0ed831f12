# Lets KEDA read the queue. It asks Postgres, so scaling needs no Prometheus.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: turnkeep-database
spec:
  secretTargetRef:
    - { parameter: connection, name: turnkeep-database, key: TURNKEEP_POSTGRES_URL }
