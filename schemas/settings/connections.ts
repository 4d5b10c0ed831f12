import { z } from "zod";

export const PostgresSettings = z.strictObject({
  url: z.string().min(1).optional(),
  /** Connections for each service. */
  pool_size: z.number().int().min(2).default(10),
  /** Each service takes its own database role. Turn this off only where the login cannot be given roles. */
  roles: z.boolean().default(true),
});
export type PostgresSettings = z.infer<typeof PostgresSettings>;

export const NatsSettings = z.strictObject({
  /** One URL, or several with commas between them. */
  url: z.string().min(1).optional(),
  token: z.string().optional(),
  user: z.string().optional(),
  password: z.string().optional(),
  tls: z.strictObject({ ca_file: z.string(), cert_file: z.string(), key_file: z.string() }).partial().optional(),
  replicas: z.number().int().min(1).max(5).default(1),
  event_retention_hours: z.number().positive().default(72),
});
export type NatsSettings = z.infer<typeof NatsSettings>;
