import type { App, Gateway } from "../context.js";
import { componentRoutes } from "./components.js";
import { computerRoutes } from "./computers.js";
import { metricsRoutes } from "./metrics.js";

/** The routes beyond AgentOS's runs, sessions and discovery, in the order in which the API docs list them. */
export const turnkeepRoutes: ReadonlyArray<(app: App, gateway: Gateway) => void> = [
  componentRoutes,
  computerRoutes,
  metricsRoutes,
];
