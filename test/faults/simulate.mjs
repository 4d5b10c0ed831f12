// `npm run simulate`
import { availableParallelism } from "node:os";
import { install } from "../../scripts/prepare.mjs";

install();
const { InvalidArgumentError, Option, program } = await import("commander");
const { MUTATIONS, runSimulation } = await import("./simulation/launch.mjs");
const { headline } = await import("./headline.mjs");

function whole(text) {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("Give a whole number.");
  return Number(text);
}

function positive(text) {
  if (whole(text) === 0) throw new InvalidArgumentError("Give at least 1.");
  return Number(text);
}

const { seed, ...order } = program
  .name("npm run simulate --")
  .option("--seeds <count>", "how many seeds to run", positive, 1000)
  .option("--jobs <count>", "how many processes share them", positive, availableParallelism())
  .option("--from <seed>", "the first of them", whole, 1)
  .option("--seed <seed>", "replay one seed, and print each step", whole)
  .option("--every-step", "run each seed once for every step, with a crash there and no other fault")
  .option("--crash-at <step>", "with --seed: replay one such run", whole)
  .addOption(new Option("--without <safeguard>", "take one out; the run should fail").choices(Object.keys(MUTATIONS)))
  .parse()
  .opts();

const replay = seed === undefined ? {} : { from: seed, seeds: 1, trace: true };
const { failures, digests: _, ...total } = await runSimulation({ ...order, ...replay, progress: true });
console.log(total);
console.log(`\n${headline(total.toll)}\n`);
for (const { seed, crashAt, problems } of failures) {
  const flags = `${crashAt === undefined ? "" : ` --crash-at ${crashAt}`}${order.without ? ` --without ${order.without}` : ""}`;
  console.log(`\n${problems.join("\n")}\nReplay it: npm run simulate -- --seed ${seed}${flags}`);
}
console.log(failures.length === 0 ? "Every promise held." : "\nA promise was broken.");
process.exit(failures.length === 0 ? 0 : 1);
