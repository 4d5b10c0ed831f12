/** The first prompt, with the code to start from and the number of attempts. */
import { type ReactNode, useState } from "react";
import type { RunOutput } from "../../../schemas/http/runs.js";
import { Composer } from "../conversation/composer.js";
import { SetupOutput, useSetupOutput } from "../conversation/setup.js";
import { post, randomId, request, send, sessionPath } from "../data/api.js";
import { comparisonOf, go } from "../data/place.js";
import { mustComplete, type Prompt, startRun } from "../data/runs.js";
import { useStored } from "../data/stored.js";
import { Select } from "../ui/form.js";

interface Start {
  readonly source: string;
  readonly url: string;
  readonly ref: string;
  readonly archive?: File;
  readonly attempts: number;
}

const BLANK: Start = { source: "empty", url: "", ref: "", attempts: 1 };
const SOURCES = [
  ["empty", "Empty workspace"],
  ["repository", "From a repository"],
  ["archive", "From an archive"],
] as const;
const ATTEMPTS = [1, 2, 3, 4].map((count) => [`${count}`, count === 1 ? "1 attempt" : `${count} attempts`] as const);

/** A prompt must not run without its code, so this waits. A failed import leaves no session behind. */
async function importInto(
  id: string,
  { source, url, ref, archive }: Start,
  agent_id: string | undefined,
): Promise<void> {
  const path = sessionPath(id, "import");
  const upload = { method: "POST", body: archive, headers: { "content-type": "application/octet-stream" } };
  const run: RunOutput =
    source === "archive"
      ? await (await request(path, { agent_id }, upload)).json()
      : await post(path, { url: url.trim(), ref: ref.trim() || undefined, agent_id });
  if (run.status !== "COMPLETED") await send("DELETE", sessionPath(id)).catch(() => {});
  mustComplete(run);
}

export function NewSession(): ReactNode {
  const [start, change] = useStored("start", BLANK);
  const [progress, setProgress] = useState<string>();
  // Kept, so that sending again after a refusal does not import again.
  const [imported, setImported] = useState<{ id: string; of: Start }>();
  const [importing, setImporting] = useState<string>();
  const setupOutput = useSetupOutput(importing);
  const edit = (changes: Partial<Start>): void => change((now) => ({ ...now, ...changes }));

  const prepare = async (agent_id: string | undefined): Promise<string | undefined> => {
    if (start.source === "empty") return undefined;
    if (imported?.of === start) return imported.id;
    if (start.source === "archive" && !start.archive) throw new Error("Choose a tar archive, plain or gzipped.");
    const id = randomId();
    setProgress("Importing the code…");
    setImporting(id);
    await importInto(id, start, agent_id).finally(() => setImporting(undefined));
    setImported({ id, of: start });
    return id;
  };

  const begin = async (prompt: Prompt): Promise<void> => {
    const agent_id = prompt.component.type === "agent" ? prompt.component.id : undefined;
    const base = await prepare(agent_id);
    if (start.attempts === 1) {
      const { session_id } = await startRun({ session_id: base ?? prompt.key }, prompt);
      return go({ session: session_id });
    }
    const attempts = Array.from({ length: start.attempts }, (_, at) => `${base ?? prompt.key}-${at + 1}`);
    const options = { ...prompt.options, metadata: JSON.stringify({ attempts }) };
    for (const session_id of attempts) {
      setProgress("Starting the attempts…");
      if (base) mustComplete(await post(sessionPath(base, "fork"), { session_id, agent_id }, session_id));
      await startRun({ session_id }, { ...prompt, options, key: `${prompt.key} ${session_id}` });
    }
    go(comparisonOf(attempts));
  };

  return (
    <Composer
      draftName=""
      deliveryOf={() => ({
        verb: "Send",
        hint: progress,
        send: (prompt) => begin(prompt).finally(() => setProgress(undefined)),
      })}
    >
      <div className="row source">
        <Select label="Code" options={SOURCES} value={start.source} onChange={(source) => edit({ source })} />
        {start.source === "repository" && (
          <>
            <input
              className="grow"
              aria-label="Repository"
              placeholder="https://github.com/owner/name"
              required
              value={start.url}
              onChange={({ target }) => edit({ url: target.value })}
            />
            <input
              aria-label="Branch"
              placeholder="Default branch"
              size={14}
              value={start.ref}
              onChange={({ target }) => edit({ ref: target.value })}
            />
          </>
        )}
        {start.source === "archive" && (
          <label className="button grow">
            <span className="clip">{start.archive?.name ?? "Choose a .tar or .tar.gz…"}</span>
            <input
              className="unseen"
              type="file"
              aria-label="Archive"
              onChange={({ target }) => edit({ archive: target.files?.[0] })}
            />
          </label>
        )}
        <Select
          label="Attempts"
          options={ATTEMPTS}
          value={start.attempts}
          onChange={(count) => edit({ attempts: Number(count) })}
        />
      </div>
      {setupOutput !== undefined && <SetupOutput text={setupOutput} />}
    </Composer>
  );
}
