// The same turns in two sessions: one keeps its computer, and the other loses it before every turn.
import fc from "fast-check";
import { expect } from "vitest";
import { newId } from "../support/http.js";

/** All that a turn can leave behind. */
export const DEEDS = [
  "echo a >> /workspace/kept; echo a >> ~/kept",
  "mkdir -p ~/.cache; echo a >> ~/.cache/left",
  "echo a >> /tmp/left; echo a >> /dev/shm/left; touch /dev/mqueue/left",
  "echo a >> /runtime/note; mkdir -p /runtime/deep/er; chmod 0 /runtime/deep",
  "echo a >> /runtime/network/note",
  "mkdir -p /runtime/conversations/other; echo a >> /runtime/conversations/other/note",
  "for own in /runtime/c{laude,odex}; do test -d $own && touch $own/note $own/tmp/note; done",
  "chmod 701 /tmp /runtime /dev/shm",
  "chmod 711 /workspace ~",
  "ipcmk -M 4096",
  "ipcmk -Q; ipcmk -S 1",
  "setsid sleep 600 >/dev/null 2>&1 </dev/null &",
  "export LEFT=exported; umask 077; ulimit -n 99",
  "echo export LEFT=from-bashrc | tee -a ~/.bashrc >> ~/.profile; echo 'left() { echo from-a-function; }' >> ~/.bashrc",
  "mkdir -p /workspace/below; cd /workspace/below",
];

const PROBE = [
  "pwd",
  "umask",
  "ulimit -n",
  'echo "$LEFT"',
  "left",
  "stat -c '%n %a' /tmp /runtime /dev/shm /workspace ~",
  "find /workspace ~ /tmp /dev/shm /dev/mqueue -type f -printf '%p %s %m\\n' | sort",
  "find /runtime -name note -o -name deep | sort",
  "tail -qn +2 /proc/sysvipc/* | wc -l",
  "cat /proc/[0-9]*/comm | grep -c '^sleep'",
].join("; ");

/** Returns how many of the turns were warm. */
export async function compare(deployment, agent, turns) {
  const [warm, cold] = [newId(), newId()];
  const take = async (session, deeds) => {
    const lines = [
      `{ ${PROBE}; } 2>/dev/null; true`,
      ...deeds.map((deed) => `{ ${deed.replace(/([^&])$/, "$1;")} } &>/dev/null; true`),
    ];
    const run = await deployment.complete(
      agent,
      session,
      lines.map((line) => (agent === "shell" ? line : `$ ${line}`)).join("\n"),
    );
    const found = agent === "shell" ? run.content : run.tools[0].result;
    return { found, resumed: run.metadata.sandbox.resumed };
  };
  let warmTurns = 0;
  for (const deeds of [...turns, []]) {
    const [inWarm, inCold] = await Promise.all([take(warm, deeds), take(cold, deeds)]);
    expect(inWarm.found).toContain("/runtime 7");
    expect(inWarm.found).toBe(inCold.found);
    expect(inCold.resumed).toBe(false);
    warmTurns += Number(inWarm.resumed);
    await deployment.dropComputer(cold);
  }
  await deployment.dropComputer(warm);
  return warmTurns;
}

/** So many seeded draws of deeds, and then all of them at once. */
export async function compareScripts(deployment, numRuns) {
  let warmTurns = 0;
  const turns = fc.array(fc.subarray(DEEDS, { minLength: 1, maxLength: 3 }), { minLength: 3, maxLength: 3 });
  const same = async (taken) => {
    warmTurns += await compare(deployment, "shell", taken);
  };
  if (numRuns > 0) await fc.assert(fc.asyncProperty(turns, same), { seed: 1, numRuns, endOnFailure: true });
  await same([DEEDS.filter((deed) => !/ipcmk|conversations/.test(deed)), DEEDS]);
  expect(warmTurns).toBeGreaterThan(numRuns);
}
