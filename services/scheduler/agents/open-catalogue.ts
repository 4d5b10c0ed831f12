import type { Settings } from "../../../schemas/settings/index.js";
import { subjects } from "../../../schemas/subjects.js";
import { describeError, SetupError } from "../../../shared/base/errors.js";
import { configuredDefinition } from "../../../shared/components/configured.js";
import type { Connections } from "../../../shared/service/connections.js";
import type { OnStop } from "../../../shared/service/service.js";
import { Catalogue } from "./catalogue.js";
import { changeComponent } from "./changes.js";
import { Factory } from "./factories.js";
import { AgentResolver } from "./resolver.js";
import { memoryCatalogueTables, postgresCatalogueTables } from "./tables.js";

/** Configured, stored and factory-built components. It also serves changes to the stored ones. */
export async function openCatalogue(
  settings: Settings,
  { db, bus, deployment, report }: Connections,
  onStop: OnStop,
): Promise<Catalogue> {
  await checkConfigured(settings);
  const tables = postgresCatalogueTables(db);
  const factories = new Map(
    Object.entries(settings.factories).map(([id, factory]) => [id, new Factory(id, factory, tables, report)]),
  );
  onStop(() => Promise.all([...factories.values()].map((factory) => factory.stop())));
  const changes = bus.serve(subjects.component, {}, (command) => changeComponent(db, settings, command));
  onStop(() => changes.stop());
  return new Catalogue({ settings, tables, factories, secret: deployment.secret });
}

async function checkConfigured(settings: Settings): Promise<void> {
  for (const [id, { type }] of Object.entries(settings.factories)) {
    if (configuredDefinition(settings, type, id))
      throw new SetupError(`factories.${id} has the same id as ${type}s.${id}. Rename one of them.`);
  }
  for (const type of ["team", "workflow"] as const) {
    for (const [id, config] of Object.entries(settings[`${type}s`])) {
      const resolver = new AgentResolver(settings, memoryCatalogueTables(), { id, source: "config", owner: null });
      await resolver.check({ type, config }).catch((error: unknown) => {
        throw new SetupError(`${type}s.${id} is not valid: ${describeError(error)}`);
      });
    }
  }
}
