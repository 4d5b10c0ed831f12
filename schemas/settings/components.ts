import { z } from "zod";
import { AgentSettings } from "../agent.js";
import { Id } from "../ids.js";

export const componentSettings = {
  agents: z.record(Id, AgentSettings).prefault({
    claude: { harness: "claude", name: "Claude Code", keep_stopped_work: true },
    codex: { harness: "codex", name: "Codex", keep_stopped_work: true },
    shell: { harness: "shell", name: "Shell", keep_stopped_work: true },
  }),
};
