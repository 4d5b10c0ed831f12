/** What a pod's status means for its turn. */
import type { V1ContainerStatus, V1Pod, V1PodCondition } from "@kubernetes/client-node";
import type { Failure } from "../../schemas/errors.js";

const PULL_FAILURES = ["ErrImagePull", "ImagePullBackOff", "RegistryUnavailable"];
const BAD_SETTINGS = ["InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError"];

function containersOf({ status }: V1Pod): V1ContainerStatus[] {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
}

function conditionOf({ status }: V1Pod, type: string): V1PodCondition | undefined {
  return status?.conditions?.find((condition) => condition.type === type);
}

export function isRunning(pod: V1Pod | undefined): boolean {
  return pod?.status?.containerStatuses?.[0]?.state?.running !== undefined;
}

export function whyUnscheduled(pod: V1Pod | undefined): string | undefined {
  const scheduled = pod && conditionOf(pod, "PodScheduled");
  return scheduled?.reason === "Unschedulable" ? `No node has room for the pod: ${scheduled.message}` : undefined;
}

/** Why a pod that has not started will not. A registry that is away may come back, so that is worth another start. */
export function whyStuck(pod: V1Pod): Failure | undefined {
  for (const { image, state } of containersOf(pod)) {
    if (state?.terminated?.reason === "StartError") {
      const message = `The image ${image} cannot be started. It needs bash, mkdir and Node. ${state.terminated.message}`;
      return { code: "computer_start_failed", message };
    }
    const { reason = "", message = "" } = state?.waiting ?? {};
    if (BAD_SETTINGS.includes(reason))
      return { code: "agent_unavailable", message: `The pod cannot use the image ${image}: ${message}` };
    if (PULL_FAILURES.includes(reason)) {
      const remedy = "Check its name, and kubernetes.image_pull_secrets.";
      return { code: "computer_start_failed", message: `The image ${image} cannot be pulled. ${remedy} ${message}` };
    }
  }
  return whyLost(pod);
}

/** Undefined as long as the cluster knows nothing against it. */
export function whyLost(pod: V1Pod | undefined): Failure | undefined {
  const lost = (message: string): Failure => ({ code: "computer_lost", message });
  if (!pod) return lost("The pod was deleted.");
  const { reason, message = "", phase } = pod.status ?? {};
  if (containersOf(pod).some(({ state }) => state?.terminated?.reason === "OOMKilled"))
    return { code: "out_of_memory", message: "The computer ran out of memory. Raise the agent's limits.memory_mb." };
  if (reason === "Evicted" && /EmptyDir/i.test(message))
    return {
      code: "workspace_full",
      message: `The pod was evicted. ${message} Raise the agent's limits.workspace_mb.`,
    };
  const disruption = conditionOf(pod, "DisruptionTarget");
  if (reason === "Evicted" || disruption?.status === "True")
    return lost(`The pod was evicted: ${disruption?.message ?? message}`);
  if (pod.metadata?.deletionTimestamp) return lost("The pod was deleted.");
  if (phase === "Failed" || phase === "Succeeded") return lost(`The pod has ended. ${reason ?? ""} ${message}`.trim());
  return undefined;
}

/** Only the node controller calls a running pod unready, and does so when its node has gone silent. */
export function hasLostItsNode(pod: V1Pod | undefined): boolean {
  return (
    !!pod &&
    isRunning(pod) &&
    conditionOf(pod, "Ready")?.status === "False" &&
    conditionOf(pod, "ContainersReady")?.status === "True"
  );
}
