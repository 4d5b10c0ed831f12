import { z } from "zod";

/** The only variables that reach a computer besides Turnkeep's own. The agent can read them: put no secret here. */
const ComputerEnvironment = z.record(z.string().regex(/^[A-Za-z_][A-Za-z0-9_]*$/), z.string()).default({});

export const DockerSettings = z.strictObject({
  /** `unix://PATH` or `tcp://HOST:PORT`. Defaults to DOCKER_HOST, then to the usual socket. */
  host: z.string().optional(),
  /** Defaults to the image that `turnkeep image build` makes for this version. */
  image: z.string().optional(),
  /** The range of the `isolated` network. */
  subnet: z.cidrv4().optional(),
  environment: ComputerEnvironment,
});
export type DockerSettings = z.infer<typeof DockerSettings>;

export const LocalSettings = z.strictObject({
  /** The user that computers run as when Turnkeep is root. No other program should use it. */
  uid: z.number().int().positive().default(61_111),
  environment: ComputerEnvironment,
});
export type LocalSettings = z.infer<typeof LocalSettings>;
