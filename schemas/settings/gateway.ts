import { z } from "zod";

export const GatewaySettings = z.strictObject({
  host: z.string().default("127.0.0.1"),
  port: z.number().int().min(0).max(65535).default(7777),
});
export type GatewaySettings = z.infer<typeof GatewaySettings>;

export const AttachmentSettings = z.strictObject({
  max_count: z.number().int().min(0).max(256).default(16),
  max_total_bytes: z
    .number()
    .int()
    .min(0)
    .max(64 * 1024 * 1024)
    .default(512 * 1024),
});
export type AttachmentSettings = z.infer<typeof AttachmentSettings>;
