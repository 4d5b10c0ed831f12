import { startBare } from "../bare.mjs";
import { machineCpuMs } from "../cpu.mjs";
import { interleave, median, timed } from "../report.mjs";
import { completed } from "../stack.mjs";
import { archiveOf, change, importInto } from "../workspaces.mjs";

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

  const results = [];
  const rounds = { rounds: 60, warmUp: 15, settleMs: 150 };
  const samples = await interleave(rounds, {
    ours: claudeTurn(client, "warm", results, true),
    bare: (turn) => timed(() => bare.ask("keptAlive", `$ ${change(turn)}`)),
    peer: (turn) => timed(() => peer.ask("peer", `$ ${change(turn)}`)),
  });
  if (Number(await peer.ask("shell", "wc -l < notes.txt")) !== results.length)
    throw new Error("sandbox-agent did not run its tool.");
  const ours = report.times("Turnkeep", samples.ours);
  report.phases(results.slice(rounds.warmUp));
  report.compare("warm turn, small ÷ bare harness", ours / report.times("bare kept-alive harness", samples.bare), {
    atMost: 1.5,
  });
  report.compare("warm turn, small ÷ sandbox-agent", ours / report.times("sandbox-agent", samples.peer));

  const thawed = [];
  const afterPause = { rounds: 11, settleMs: settings.worker.pause_after_seconds * 1000 + 500 };
  const { frozen } = await interleave(afterPause, { frozen: claudeTurn(client, "warm", thawed, true) });
  report.times("Turnkeep, from a frozen container", frozen);
  report.phases(thawed);
}

export async function cold(bench, report) {
  const { client, dropComputer } = await bench.deploy();
  for (const size of ["small", "large"]) {
    const archive = archiveOf(bench, size);
    await importInto(client, size, archive);
    const results = [];
    const turn = claudeTurn(client, size, results, false);
    const cpu = { ours: [], inTurn: [] };
    const counted = async (side, work) => {
      const before = machineCpuMs();
      const ms = await work();
      cpu[side].push(machineCpuMs() - before);
      return ms;
    };
    const samples = await interleave(
      { rounds: 9, warmUp: 1 },
      {
        ours: async (round) => {
          await dropComputer(size);
          const ms = await counted("ours", () => turn(round));
          await dropComputer(size);
          return ms;
        },
        inTurn: async (round) => {
          let bare;
          const oneAfterAnother = async () => {
            bare = await startBare(archive.exchange);
            await bare.ask("unpack", archive.name);
            await bare.ask("keptAlive", `$ ${change(round)}`);
          };
          const ms = await counted("inTurn", () => timed(oneAfterAnother));
          await bare.stop();
          return ms;
        },
      },
    );
    const ours = report.times(`Turnkeep, ${size}`, samples.ours);
    report.phases(results.slice(1));
    report.compare(
      `cold turn, ${size} ÷ start, tar x, first turn`,
      ours / report.times("start, tar x, first turn", samples.inTurn),
      { atMost: 1 },
    );
    report.figure("CPU, Turnkeep", median(cpu.ours), "ms");
    report.figure("CPU, one after another", median(cpu.inTurn), "ms");
  }
}
