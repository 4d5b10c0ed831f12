import { z } from "zod";

const VendorRoute = z.strictObject({ api_key: z.string().min(1).optional(), base_url: z.url().optional() });
export type VendorRoute = z.infer<typeof VendorRoute>;

export const ModelSettings = z.strictObject({
  /** Answers every model call from a script, for trying things out and for tests. */
  scripted: z.boolean().default(false),
  anthropic: VendorRoute.prefault({}),
  openai: VendorRoute.prefault({}),
});
export type ModelSettings = z.infer<typeof ModelSettings>;

export const egressSettings = { models: ModelSettings.prefault({}) };
