import { z } from "zod";

/** The settings of an agent that say what its sessions start from, and what is kept of them. */
export const WorkspaceSettings = z.object({
  /** Paths in the workspace that checkpoints leave out, in .gitignore's syntax. */
  exclude: z.array(z.string().max(1024)).max(256).default([]),
  keep_stopped_work: z.boolean().default(false),
});
