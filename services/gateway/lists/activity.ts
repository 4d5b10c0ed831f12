/** What sessions are doing, and how they are searched. */
import type { Activity } from "../../../schemas/http/turns.js";
import { preview } from "../../../shared/base/text.js";
import type { Queryable } from "../../../shared/db/database.js";
import { runStatus, type Turn } from "../../../shared/session/state.js";
import type { Parameters } from "./paging.js";

const MAX_WORDS = 8;

/** The run at the head of each session, or else the one that ended last. */
export async function readActivity(db: Queryable, ids: readonly string[]): Promise<Map<string, Activity>> {
  const rows = await db.query<{ id: string; turn: Turn | null; ended: Activity | null }>(
    `select id, (select state from turns where session_id = s.id order by session_seq limit 1) as turn,
       (select json_strip_nulls(json_build_object('status', status, 'run_id', run_id, 'preview', content_preview, 'cause',
          (select point->>'cause' from recovery_points where id = r.recovery_point and run_id = r.run_id)))
        from runs r where session_id = s.id order by session_seq desc limit 1) as ended
     from unnest($1::text[]) s (id)`,
    [ids],
  );
  const found = new Map<string, Activity>();
  for (const { id, turn, ended } of rows) {
    const waiting = turn?.pause?.tools
      .map((tool) => tool.user_feedback_schema?.[0]?.question ?? tool.tool_name)
      .join(", ");
    if (turn) found.set(id, { status: runStatus(turn), run_id: turn.run_id, preview: waiting && preview(waiting) });
    else if (ended) found.set(id, ended);
  }
  return found;
}

/** A regular expression for this text in any case. Postgres's own folding depends on the database's locale. */
function inAnyCase(text: string): string {
  const letters = [...text.normalize()].map((letter) => {
    const forms = new Set([letter, letter.toLowerCase(), letter.toUpperCase()].filter((one) => [...one].length === 1));
    if (forms.size > 1) return `[${[...forms].join("")}]`;
    return letter.replace(/[!-/:-@[-`{-~]/, "\\$&");
  });
  return letters.join("");
}

/** A condition on `sessions`: each word is in the name, in a prompt, or in the id of the session or one of its runs. */
export function matchesWords(parameters: Parameters, search = ""): string {
  const words = preview(search).split(/\s+/).filter(Boolean).slice(0, MAX_WORDS);
  const conditions = words.map((word) => {
    const pattern = parameters.add(inAnyCase(word));
    return `(name ~ ${pattern} or id ~ ${pattern}
      or exists (select from runs r where r.session_id = sessions.id
                 and (input_preview ~ ${pattern} or r.run_id ~ ('^' || ${pattern})))
      or exists (select from turns t where t.session_id = sessions.id and t.run_id ~ ('^' || ${pattern})))`;
  });
  return conditions.join(" and ") || "true";
}
