/** The tools of the OS Manager's specialists. */
import { z } from "zod";
import { Id } from "../../../schemas/ids.js";
import { ComponentType } from "../../../schemas/requests.js";
import { at } from "../../../shared/client/requests.js";
import { tool } from "./tool.js";

const offeredTo = ["platform"] as const;

const REPORTS = {
  queue: "/queue/stats",
  workers: "/workers",
  failed_runs: "/queue/jobs?status=failed&limit=10",
  usage: "/usage?by=agent",
  schedules: "/schedules",
};

export const platformTools = [
  tool({
    name: "create_component",
    description:
      "Stores and publishes a new agent, team or workflow. An agent's config is {harness: claude|codex, instructions}; " +
      "a team's {leader: AGENT_ID, members: {NAME: {description, prompt}}}; a workflow's {steps: [{name, agent, message}]}.",
    offeredTo,
    input: {
      component_id: Id,
      name: z.string(),
      component_type: ComponentType,
      description: z.string().optional(),
      config: z.looseObject({}),
    },
    run: (routes, component) => routes.send("POST", "/components", { ...component, stage: "published" }),
  }),
  tool({
    name: "create_schedule",
    description: "Creates a schedule that sends a message to a component. It is off until a person enables it.",
    offeredTo,
    input: {
      name: z.string(),
      cron_expr: z.string(),
      timezone: z.string().default("UTC"),
      type: ComponentType.default("agent"),
      id: Id,
      message: z.string(),
    },
    run: (routes, { type, id, message, ...when }) =>
      routes.send("POST", "/schedules", {
        ...when,
        endpoint: at`/${type}s/${id}/runs`,
        payload: { message },
        enabled: false,
      }),
  }),
  tool({
    name: "read_platform",
    description:
      "Reports on this deployment. The queue, the workers and the failed runs need an administrator's rights.",
    offeredTo,
    onlyReads: true,
    input: { report: z.enum(Object.keys(REPORTS) as Array<keyof typeof REPORTS>) },
    run: (routes, { report }) => routes.get(REPORTS[report]),
  }),
];
