import { z } from "zod";

export const operationsSettings = {
  log_level: z.enum(["silent", "error", "warn", "info", "debug"]).default("info"),
};
