import { onTestFinished } from "vitest";
import { connect } from "../../shared/client/index.js";

/** The typed client on a deployment, closed when the test ends. */
export async function clientOf(deployment, over = "nats") {
  const { nats, namespace } = deployment.settings;
  const client = await connect(
    over === "nats" ? { nats: nats.url, natsToken: nats.token, namespace } : { http: deployment.url },
  );
  onTestFinished(() => client.close());
  return client;
}

/** The types of a run's session events, in order. */
export async function factsOf(deployment, { run_id }) {
  const rows = await deployment.sql("select type from session_events where event->>'run_id' = $1 order by seq", [
    run_id,
  ]);
  return rows.map((row) => row.type);
}
