# See docs/deployment.md for the secrets that this expects.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: turnkeep

resources:
  - services.yaml
  - scaling.yaml
  # One file for each provider that you use.
  - workers-docker.yaml
  - workers-agentcore.yaml

images:
  - name: turnkeep-service
    newName: registry.example.com/turnkeep-service
    newTag: 0.1.0

configMapGenerator:
  - name: turnkeep
    files: [turnkeep.yaml]
  - name: turnkeep-computer
    literals: [COMPUTER_IMAGE=registry.example.com/turnkeep-computer:0.1.0]

patches:
  - path: pod.patch.yaml
    target: { kind: Deployment }
