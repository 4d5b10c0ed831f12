import { startBare } from "../bare.mjs";
import { interleave, timed } from "../report.mjs";
import { completed } from "../stack.mjs";
import { archiveOf, change, importInto } from "../workspaces.mjs";
import { openDriver, startFloor } from "./queue.mjs";

/** Returns a measurement of one Claude tool turn, from submitting it to its final event. */
export function claudeTurn(client, session_id, results, resumed) {
  return (turn) =>
    timed(async () => {
      const result = await completed(client.run({ agent_id: "claude", session_id, message: `$ ${change(turn)}` }));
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
  await startFloor(bench);
  const wholeFloor = (await openDriver(bench, settings.namespace)).floorTurn("whole");
  for (let turn = 0; turn < 300; turn++) await wholeFloor();

  const results = [];
  const rounds = { rounds: 60, warmUp: 15, settleMs: 150 };
  const samples = await interleave(rounds, {
    ours: claudeTurn(client, "warm", results, true),
    bare: (turn) => timed(() => bare.ask("keptAlive", `$ ${change(turn)}`)),
    peer: (turn) => timed(() => peer.ask("peer", `$ ${change(turn)}`)),
    floor: () => timed(() => bare.ask("walk").then(wholeFloor)),
  });
  if (Number(await peer.ask("shell", "wc -l < notes.txt")) !== results.length)
    throw new Error("sandbox-agent did not run its tool.");
  const ours = report.times("Turnkeep", samples.ours);
  report.phases(results.slice(rounds.warmUp));
  const harness = report.times("bare kept-alive harness", samples.bare);
  report.compare("warm turn, small ÷ bare harness", ours / harness, { atMost: 1.5 });
  const least = harness + report.times("a walk, and the floor with session events and a pack", samples.floor);
  report.compare("bare harness, a walk and that floor ÷ bare harness", least / harness);
  report.compare("warm turn, small ÷ sandbox-agent", ours / report.times("sandbox-agent", samples.peer));

  const thawed = [];
  const afterPause = { rounds: 11, settleMs: settings.worker.pause_after_seconds * 1000 + 500 };
  const { frozen } = await interleave(afterPause, { frozen: claudeTurn(client, "warm", thawed, true) });
  report.times("Turnkeep, from a frozen container", frozen);
  report.phases(thawed);
}
