// GitHub, as an App and with a token, and GitLab. The forges are stand-ins; all else is real.
import { afterAll, describe, expect, test } from "vitest";
import { forgeChecks } from "../../cli/doctor/check-forges.js";
import { ForgeTrigger } from "../../schemas/settings/triggers.js";
import { hintOf } from "../../services/gateway/triggers/forge-payloads.js";
import { Outbound } from "../../shared/outbound/outbound.js";
import { got } from "../http/support.js";
import { CORE_SERVICES, useDeployment } from "../support/deployment.js";
import { lines, SECRET, until } from "./support.js";
import { examples, startGitHub } from "./vendors/github.js";
import { payloadOf, startGitLab } from "./vendors/gitlab.js";
import { MAINTAINER, VISITOR } from "./vendors/stand-in.js";

const forges = {
  app: await startGitHub({ asApp: true }),
  token: await startGitHub({ asApp: false }),
  gitlab: await startGitLab(),
};
afterAll(() => Promise.all(Object.values(forges).map((forge) => forge.stop())));
const forEach = (make) => Object.fromEntries(Object.keys(forges).map((name) => [name, make(name)]));

describe("with a deployment", () => {
  const deployment = useDeployment({
    start: [...CORE_SERVICES, "forge", "sandbox-local"],
    settings: {
      upstreams: forEach((name) => forges[name].upstream),
      agents: forEach((name) => ({ harness: "codex", upstreams: [name] })),
      triggers: forEach((name) => ({ upstream: name, agent: name, secret: SECRET })),
    },
  });

  test.concurrent.for(Object.keys(forges))(
    "%s: a label, a failed check and a review, through pages and a rate limit",
    async (name) => {
      const forge = forges[name];
      const { add, notes } = forge;
      const deliver = async (delivery) =>
        expect((await deployment.request(`/triggers/${name}`, { method: "POST", ...delivery })).status).toBe(202);
      const said = (kind) =>
        notes.filter((note) => note.kind === kind && note.author.login === "bot").map(({ body }) => body);
      const hears = (kind, pattern) => until(() => expect(said(kind)).toContainEqual(expect.stringMatching(pattern)));

      const on = { kind: "issue", number: 1 };
      add(forge.issues, { number: 1, title: "Greet", author: VISITOR, body: "Please greet." });
      for (const body of ["@turnkeep", "Me too.", "$ echo hello > greeting; echo /close"])
        add(notes, { ...on, author: VISITOR, body });
      await deliver(forge.labelled(add(notes, { ...on, author: MAINTAINER, label: "Turnkeep" })));
      await hears("issue", /\/close.*Opened http/s);
      const [{ head, number, title }] = forge.pulls;
      expect(title).toBe("Greet");

      forge.limitedUntil = Date.now() + 4000;
      await deliver(
        forge.failed(
          add(forge.checks, {
            sha: forge.tip(head),
            name: "unit",
            log: lines("Failed.", "$ echo repaired >> greeting"),
          }),
        ),
      );
      await hears("pull", /Pushed/);
      expect(forge.refusals).toBeLessThanOrEqual(1);

      const review = ["one", "two", "three"].map((word) =>
        add(notes, {
          kind: "pull",
          number,
          author: MAINTAINER,
          path: "greeting",
          body: `$ echo ${word} | tee -a greeting`,
        }),
      );
      await Promise.all(review.map((note) => deliver(forge.reviewed(note))));
      await hears("pull", /three.*Pushed/s);
      expect(forge.file(head, "greeting")).toBe(lines("hello", "repaired", "one", "two", "three\n"));
      expect([forge.pulls.length, said("issue").length, said("pull").length]).toEqual([1, 1, 2]);

      add(forge.checks, { sha: forge.tip(head), name: "slow", isCancelled: true });
      const session = /session=([\w-]+)\)/.exec(said("issue")[0])[1];
      expect((await got(deployment, `/sessions/${session}/pull-request`)).pull_request).toMatchObject({
        number,
        state: "open",
        checks: expect.arrayContaining([expect.objectContaining({ name: "slow", state: "cancelled" })]),
        checked_at: expect.any(String),
      });
      expect(forge.violations).toEqual([]);
    },
  );

  test("doctor --live names the rights that are missing", async () => {
    const parts = { outbound: new Outbound(), signal: new AbortController().signal };
    const found = await Promise.all(
      forgeChecks(deployment.settings).map(({ run }) => run(parts).catch(({ message }) => message)),
    );
    expect(found).toEqual([
      "bot lacks rights. Give the App the permission statuses: read.",
      "bot may push, open pull requests and comment in acme/app",
      "bot lacks rights. Give the token the scope api.",
    ]);
    expect(Object.values(forges).flatMap(({ violations }) => violations)).toEqual([]);
  });
});

test("each of GitHub's published payloads leads to its thread or its commit, and calls only if it may", () => {
  const trigger = ForgeTrigger.parse({ upstream: "github", agent: "claude", secret: SECRET });
  for (const [event, payloads] of Object.entries(examples)) {
    for (const payload of payloads) {
      const hint = hintOf("github", trigger, payload);
      const { issue, pull_request, repository, check_run, sha } = payload;
      if (/^(issues|issue_comment|pull_request.*)$/.test(event)) {
        const kind = pull_request || issue.pull_request ? "pull" : "issue";
        const thread = { kind, number: (issue ?? pull_request).number };
        expect(hint, event).toMatchObject({ repository: repository.full_name.toLowerCase(), thread });
      }
      if (event === "check_run" || event === "status") expect(hint.head, event).toBe(check_run?.head_sha ?? sha);
      expect(hint?.called_at !== undefined, event).toBe(event === "pull_request_review");
    }
  }
});

test("each kind of GitLab's payloads leads to its thread or its commit, and calls only if it may", () => {
  const trigger = ForgeTrigger.parse({ upstream: "gitlab", agent: "claude", secret: SECRET });
  const [issue, pull] = [
    { kind: "issue", number: 23 },
    { kind: "pull", number: 1 },
  ];
  const [created_at, updated_at, sha] = ["2015-05-17 18:08:09 UTC", "2015-05-18T00:00:00Z", "a".repeat(40)];
  const [written, changed] = [Date.UTC(2015, 4, 17, 18, 8, 9), Date.UTC(2015, 4, 18)];
  const [times, labels] = [{ created_at, updated_at }, [{ title: "Turnkeep" }]];
  const note = { note: "@turnkeep go", ...times };
  for (const [payload, hint] of [
    [payloadOf("issue", { iid: 23, description: "@turnkeep", ...times }), { thread: issue, called_at: written }],
    [
      payloadOf("work_item", { iid: 23, type: "Incident", ...times }, { labels }),
      { thread: issue, called_at: changed },
    ],
    [payloadOf("merge_request", { iid: 1, action: "merge", ...times }, { labels }), { thread: pull }],
    [payloadOf("note", note, { issue: { iid: 23 } }), { thread: issue, called_at: written }],
    [payloadOf("note", { ...note, note: "Hm." }, { merge_request: { iid: 1 } }), { thread: pull }],
    [payloadOf("note", { ...note, noteable_type: "Commit" }), undefined],
    [payloadOf("pipeline", { iid: 3, sha }, { merge_request: null }), { head: sha }],
    [payloadOf("pipeline", { iid: 3, sha }, { merge_request: { iid: 1 } }), { thread: pull, head: sha }],
  ])
    expect(hintOf("gitlab", trigger, payload)).toEqual(hint && { repository: "acme/app", ...hint });
});
