import { expect, test } from "vitest";
import { compare, compareScripts, DEEDS } from "../contracts/warm-is-cold.js";
import { useDeployment } from "../support/deployment.js";

const deployment = useDeployment();

test("scripts find the same, whatever the turns before them did", () => compareScripts(deployment, 3));

// Each of these alone must start the harness anew, so each has a turn of its own.
test.each(["claude", "codex"])(
  "%s finds the same folder and environment",
  async (agent) => {
    const turns = [/cd \/workspace|export LEFT=exported/, /bashrc/, /\$own/].map((kind) =>
      DEEDS.filter((deed) => kind.test(deed)),
    );
    expect(await compare(deployment, agent, turns)).toBe(turns.length);
  },
  240_000,
);
