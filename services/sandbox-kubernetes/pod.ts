/** All that isolates a pod is decided here. It meets the `restricted` Pod Security Standard. */
import type { V1Container, V1Pod } from "@kubernetes/client-node";
import { computerPaths, RUNTIME_ARGUMENTS } from "../../schemas/frames.js";
import type { KubernetesSettings } from "../../schemas/settings/providers.js";
import { sha256 } from "../../shared/base/hash.js";
import { defaultImage } from "../../shared/base/programs.js";
import { type ComputerSpec, computerName, type Owner } from "../../shared/worker/provider.js";

export const CONTAINER = "computer";

export const labels = {
  deployment: "turnkeep.deployment",
  worker: "turnkeep.worker",
  session: "turnkeep.session",
  trial: "turnkeep.trial",
} as const;

/** An annotation. A pod's own name has a narrower alphabet. */
export const COMPUTER_NAME = "turnkeep.computer";

/**
 * Process 1. The runtime is started beside it, since whatever process 1 prints is written to the node's log. It reaps
 * orphans, and ends with the runtime, so that no pod runs on behind a worker that has died. It starts no child while it
 * waits, because the runtime would end that as a stray. It fails when it is told to end, since the node gives no
 * reason for an eviction after which the pod has succeeded.
 */
const WAIT_FOR_RUNTIME = `trap "exit 143" TERM; exec 3<> <(:)
while [ -z "$runtime" ] && [ $SECONDS -lt 600 ]; do
  for stat in /proc/[0-9]*/stat; do
    read -r pid _ _ parent _ 2> /dev/null < $stat && [ "$parent" = 0 ] && [ $pid != 1 ] && runtime=$pid
  done
  read -t 0.05 -u 3
done
while [ -e /proc/\${runtime:-none} ]; do read -t 0.25 -u 3; done
exit 0`;

export const RUNTIME_COMMAND = ["bash", "-c", `ulimit -c 0; exec node ${RUNTIME_ARGUMENTS.join(" ")}`];

export function sessionLabel(sessionId: string): string {
  return sha256(sessionId).slice(0, 32);
}

export function podOf(
  settings: KubernetesSettings,
  owner: Owner,
  spec: ComputerSpec,
): V1Pod & { metadata: { name: string } } {
  const { limits, workspace_storage, image = settings.image ?? defaultImage() } = spec.agent;
  const name = computerName(owner, spec);
  const volumes = [
    {
      name: "workspace",
      path: computerPaths.workspace,
      mb: limits.workspace_mb,
      isOnDisk: workspace_storage === "disk",
    },
    { name: "home", path: computerPaths.home, mb: limits.home_mb },
    { name: "runtime", path: computerPaths.runtime, mb: limits.runtime_mb },
    { name: "tmp", path: computerPaths.tmp, mb: limits.tmp_mb },
  ];
  const { cpus, memory_mb } = settings.requests;
  const common: Omit<V1Container, "name"> = {
    image,
    workingDir: "/",
    resources: {
      limits: { cpu: `${limits.cpus}`, memory: `${limits.memory_mb}Mi` },
      requests: { cpu: `${Math.min(cpus, limits.cpus)}`, memory: `${Math.min(memory_mb, limits.memory_mb)}Mi` },
    },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
  };
  return {
    metadata: {
      name: name.toLowerCase().replaceAll("_", "-"),
      annotations: { [COMPUTER_NAME]: name },
      labels: {
        ...settings.labels,
        [labels.deployment]: owner.deployment_id,
        [labels.worker]: owner.worker_id,
        [labels.session]: sessionLabel(spec.session_id),
      },
    },
    spec: {
      hostname: "computer",
      restartPolicy: "Never",
      terminationGracePeriodSeconds: 1,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      dnsPolicy: "None",
      dnsConfig: { nameservers: ["127.0.0.1"] },
      runtimeClassName: settings.runtime_class,
      nodeSelector: settings.node_selector,
      tolerations: settings.tolerations,
      imagePullSecrets: settings.image_pull_secrets.map((name) => ({ name })),
      securityContext: {
        runAsNonRoot: true,
        runAsUser: 1000,
        runAsGroup: 1000,
        seccompProfile: { type: "RuntimeDefault" },
      },
      volumes: volumes.map(({ name, mb, isOnDisk }) => ({
        name,
        emptyDir: { medium: isOnDisk ? undefined : "Memory", sizeLimit: `${mb}Mi` },
      })),
      // An emptyDir belongs to root, which git refuses and a restore cannot date. A folder in it can be the agent's own.
      initContainers: [
        {
          ...common,
          name: "folders",
          command: ["mkdir", "-m", "755", ...volumes.map(({ name }) => `/volumes/${name}/own`)],
          volumeMounts: volumes.map(({ name }) => ({ name, mountPath: `/volumes/${name}` })),
        },
      ],
      containers: [
        {
          ...common,
          name: CONTAINER,
          command: ["bash", "-c", WAIT_FOR_RUNTIME],
          // Kubernetes reads $(NAME) as a variable of its own, unless the dollar is doubled.
          env: Object.entries({ ...settings.environment, TURNKEEP_COMPUTER: "1" }).map(([name, value]) => ({
            name,
            value: value.replaceAll("$", () => "$$"),
          })),
          volumeMounts: volumes.map(({ name, path }) => ({ name, mountPath: path, subPath: "own" })),
        },
      ],
    },
  };
}
