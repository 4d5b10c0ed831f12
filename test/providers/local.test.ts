import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { findProgram } from "../../cli/private/install.js";
import { provider } from "../../services/sandbox-local/index.js";
import { providerContract } from "../contracts/provider.js";
import { useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { hasProgram } from "../support/needs.js";

const deployment = useDeployment({ provider: "local" });
providerContract("local", deployment);

test.runIf(hasProgram("chromium"))("the machine's Chromium and its authorities work in a computer", async () => {
  const script = `chromium --headless --no-sandbox --dump-dom 'data:text/html,<script>document.write(6*7)</script>' 2>/dev/null
    grep -c -m1 BEGIN /etc/ssl/certs/ca-certificates.crt`;
  expect((await deployment.complete("shell", newId(), script)).content).toMatch(/<body>42<.*\n1\n$/);
});

test("a bubblewrap from before --size still isolates a computer, and doctor says what it lacks", async () => {
  const folder = mkdtempSync(join(tmpdir(), "turnkeep-bwrap-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const old = `#!/bin/sh
case " $* " in
  " --version ") echo "bubblewrap 0.6.1" ;;
  *" --size "*) echo "bwrap: Unknown option --size" >&2; exit 1 ;;
  *) exec ${findProgram("bwrap")} "$@" ;;
esac`;
  writeFileSync(join(folder, "bwrap"), old, { mode: 0o755 });
  vi.stubEnv("PATH", `${folder}:${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(await provider.check.run(deployment.settings)).toMatch(/^isolates a computer, but .*size/);
});

test("a computer does not get a file that the worker's parent has left open", () => {
  const folder = mkdtempSync(join(tmpdir(), "turnkeep-open-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const worker = `
    const { connectLocal } = await import("./dist/services/sandbox-local/provider.js");
    const { Computer } = await import("./dist/shared/worker/computer.js");
    const { execSync } = await import("node:child_process");
    const { local, agents } = JSON.parse(process.argv[1]);
    const provider = await connectLocal(local);
    const computer = new Computer(await provider.create({ agent: agents.shell }), 0);
    await computer.checkProtocol();
    console.log(process.pid, String(execSync("exec 200>&-; find /proc/*/fd -lname '${folder}/*' -printf %h || true", { shell: "bash" })));
    await computer.destroy();`;
  const command = `exec node --input-type=module -e "$0" "$1" 200>${folder}/secret 2>/dev/null`;
  const printed = execFileSync("bash", ["-c", command, worker, JSON.stringify(deployment.settings)], {
    encoding: "utf8",
  });
  expect(printed).toMatch(/^(\d+) \/proc\/\1\/fd\n$/);
});
