// What the console's browser tests share.
import { useDeployment } from "../support/deployment.js";
import { gate } from "../support/gate.js";
import { newId } from "../support/http.js";
import { useBrowser } from "./browser.js";

export const MARKUP = '<img src="//outside.test/x" onerror="window.ran=1"><script>window.ran=1</script>';

/** The `setup` of the agent `prepared` waits here. */
export const setupGate = gate();

const SETTINGS = {
  agents: {
    shell: { harness: "shell" },
    claude: { harness: "claude", charts: true },
    careful: { harness: "claude", permission_mode: "default" },
    codex: { harness: "codex", approval_mode: "ask" },
    prepared: { harness: "shell", setup: `echo fetching; ${setupGate.wait}; echo built > base` },
  },
  company: {},
  models: { prices: { "*": { input: 3, output: 15 } } },
  workflows: { gated: { steps: [{ name: "ship", agent: "shell", message: "echo shipped", confirm: true }] } },
};

export function useConsole() {
  const deployment = useDeployment({ settings: SETTINGS });
  const visit = useBrowser();
  return {
    deployment,
    visit,
    open: (place = {}, device = undefined) => visit(deployment.url, place, device),
    sessionWith: async (...scripts) => {
      const session = newId();
      for (const script of scripts) await deployment.complete("shell", session, script);
      return session;
    },
  };
}
