// A client that imports a repository from the real Gitea, changes it and publishes, session after session.
import { sleep } from "../../../shared/base/async.js";
import { MACHINERY } from "../toll.js";

/** So that most of the work is still the harnesses'. */
const ENDINGS_PER_SESSION = 15;
const AGENT = "publisher";

export const publisherSettings = { [AGENT]: { harness: "shell", provider: "local", upstreams: ["forge"] } };

export class Publisher {
  /** Publishing that was interrupted three times in a row, and was then asked for again. */
  givenUp = 0;
  publishes = 0;
  /** Set this to have the next session begin at once. */
  isWanted = false;
  private readonly sessions = [];
  private readonly problems = [];
  readonly running;

  constructor(
    private readonly cluster,
    private readonly project,
    private readonly load,
  ) {
    this.running = this.keepBusy().catch((error) => this.problems.push(`publishing: ${error.message}`));
  }

  /** Each session has one branch and one pull request, with one commit for each change, and there are no others. */
  async check() {
    const { api, file, inClone } = this.project;
    const problems = [...this.problems];
    const expectSame = (what, found, due) => {
      if (String(found) !== String(due)) problems.push(`publishing: ${what}: ${found}, where ${due} is due`);
    };
    const branches = [];
    for (const { id, addresses, changes } of this.sessions) {
      expectSame(`the pull requests of ${id}`, new Set(addresses).size, 1);
      const { head } = await api("GET", `/pulls/${addresses[0].split("/").at(-1)}`);
      branches.push(head.ref);
      expectSame(`the file of ${id}`, await file(head.ref, "changes"), changes.map((line) => `${line}\n`).join(""));
    }
    const counts = 'git for-each-ref --format="%(refname:lstrip=3)" refs/remotes/origin/turnkeep | while read -r name';
    const commits = await inClone(`${counts}; do echo "$name $(git rev-list --count main..origin/$name)"; done`);
    const due = branches.map((branch, at) => `${branch} ${this.sessions[at].changes.length}`);
    expectSame("the branches and their commits", commits.split("\n").slice(0, -1).sort(), due.sort());
    expectSame("the open pull requests", (await api("GET", "")).open_pr_counter, this.sessions.length);
    return problems;
  }

  private async keepBusy() {
    while (!this.load.isStopping) {
      const nextAt = this.load.ended + ENDINGS_PER_SESSION;
      await this.useSession(`p${this.sessions.length}`);
      while (this.load.ended < nextAt && !this.isWanted && !this.load.isStopping) await sleep(100);
    }
  }

  private async useSession(id) {
    const session = this.cluster.overNats.session(id, { agent_id: AGENT });
    const done = { id, addresses: [], changes: [] };
    await this.repeat(() => session.importGit(this.project.clone_url));
    for (const change of [`${id} opens`, `${id} updates`]) {
      await this.repeat(() => session.exec(`echo ${change} >> changes`));
      const { content } = await this.repeat(
        () => session.publish(),
        (failed) => failed.metadata.sandbox.continued >= 2 && ++this.givenUp,
      );
      this.publishes++;
      done.changes.push(change);
      done.addresses.push(content);
    }
    this.sessions.push(done);
  }

  /** A fault may end a script that has started, and a person would then send it again. */
  private async repeat(send, mayFail = (_failed) => true) {
    for (;;) {
      const result = await send();
      if (result.status === "COMPLETED") return result;
      if (!MACHINERY.test(result.error_type) || !mayFail(result))
        throw new Error(`${result.run_id} of ${result.session_id} failed with ${result.error_type}: ${result.content}`);
    }
  }
}
