import { z } from "zod";

export const StoreSettings = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("folder"),
    path: z.string().min(1),
    /** Declares that every service sees this same folder. */
    shared: z.boolean().default(false),
  }),
]);
export type StoreSettings = z.infer<typeof StoreSettings>;

export const storageSettings = { store: StoreSettings.optional() };
