import { join } from "node:path";
import { startBare } from "../bare.mjs";
import { interleave, timed } from "../report.mjs";
import { completed, WARM_UP_TURNS } from "../stack.mjs";
import { archiveOf, change, importInto } from "../workspaces.mjs";
import { openDriver } from "./queue.mjs";

/** Returns a measurement of one turn with a tool call, from submitting it to its final event. */
export function toolTurn(client, session_id, results, resumed, agent_id = "claude") {
  return (turn) =>
    timed(async () => {
      const result = await completed(client.run({ agent_id, session_id, message: `$ ${change(turn)}` }));
      if (results.push(result) > 1 && result.metadata.sandbox.resumed !== resumed)
        throw new Error("The turn took the other path.");
    });
}

export async function warm(bench, report) {
  const archive = archiveOf(bench, "small");
  const { client, warmUp, settings } = await bench.deploy();
  await warmUp();
  await importInto(client, "warm", archive);
  const [bare, peer] = await Promise.all([startBare(archive.exchange), startBare(archive.exchange)]);
  bench.after(() => Promise.all([bare.stop(), peer.stop()]));
  await Promise.all([bare, peer].map((container) => container.ask("unpack", archive.name)));
  const thin = await bench.spawnWith("thin.mjs", {
    postgres: bench.postgres.url,
    nats: { url: bench.nats.url, token: bench.nats.token },
    folder: join(bench.folder, "thin"),
    archive: { exchange: archive.exchange, name: archive.name },
  });
  const { thinTurn } = await openDriver(bench, settings.namespace);
  for (let turn = 0; turn < WARM_UP_TURNS; turn++) await thinTurn("");

  const results = [];
  const rounds = { rounds: 60, warmUp: 15, settleMs: 150 };
  const samples = await interleave(rounds, {
    ours: toolTurn(client, "warm", results, true),
    bare: (turn) => timed(() => bare.ask("keptAlive", `$ ${change(turn)}`)),
    peer: (turn) => timed(() => peer.ask("peer", `$ ${change(turn)}`)),
    thin: (turn) => timed(() => thinTurn(`$ ${change(turn)}`)),
  });
  if (Number(await peer.ask("shell", "wc -l < notes.txt")) !== results.length)
    throw new Error("sandbox-agent did not run its tool.");
  const ours = report.times("Turnkeep", samples.ours);
  report.phases(results.slice(rounds.warmUp));
  const harness = report.times("bare kept-alive harness", samples.bare);
  report.compare("warm turn, small ÷ bare harness", ours / harness, { atMost: 1.5 });
  report.compare("the thinnest durable turn ÷ bare harness", report.times("the thinnest", samples.thin) / harness);
  if ((await thin.ask("notes")).lines !== results.length) throw new Error("The thinnest turn lost its work.");
  report.compare("warm turn, small ÷ sandbox-agent", ours / report.times("sandbox-agent", samples.peer));

  const thawed = [];
  const afterPause = { rounds: 11, settleMs: settings.worker.pause_after_seconds * 1000 + 500 };
  const { frozen } = await interleave(afterPause, { frozen: toolTurn(client, "warm", thawed, true) });
  report.times("Turnkeep, from a frozen container", frozen);
  report.phases(thawed);
}
