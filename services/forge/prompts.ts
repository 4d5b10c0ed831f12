/** What the agent is told. Only the words of people with write access stand in it unmarked. */
import { stripVTControlCharacters } from "node:util";
import { cut } from "../../shared/base/text.js";
import { ForgeError } from "../../shared/forge/api.js";
import type { CheckRun } from "../../shared/forge/forge.js";
import { UNTRUSTED_NOTICE, untrusted, withoutHiddenComments } from "../../shared/forge/untrusted.js";
import type { Job, Place } from "./job.js";
import type { PlacedNote, View } from "./view.js";

const MAX_NOTE_CHARS = 16_000;
/** Of the notes in one message. With the rest, it fits a message even at three bytes to a character. */
const MAX_NOTES_CHARS = 48_000;
const MAX_NOTES = 100;
const MAX_CHECKS = 4;
const MAX_LOG_CHARS = 4000;

export interface Telling {
  readonly text: string;
  readonly keys: string[];
}

const nameOf = ({ kind, number }: Place): string => `${kind === "pull" ? "pull request" : "issue"} #${number}`;

/** All that has been written and that the agent has not had. If that is too much, the oldest of the rest is left out. */
export async function tellNotes(view: View, known: readonly string[], calls: readonly string[]): Promise<Telling> {
  const untold = view.notes.filter(({ key, kind }) => kind !== "label" && !known.includes(key));
  const isFirst = ({ key, kind }: PlacedNote): boolean => kind === "description" || calls.includes(key);
  const byNeed = [...untold.filter(isFirst), ...untold.filter((note) => !isFirst(note)).reverse()];
  const shown = new Map<PlacedNote, string>();
  let room = MAX_NOTES_CHARS;
  for (const note of byNeed.slice(0, MAX_NOTES)) {
    if (room <= 0) break;
    const text = await quote(view, note, Math.min(room, MAX_NOTE_CHARS));
    shown.set(note, text);
    room -= text.length;
  }
  const missing = untold.length - shown.size;
  const parts = untold.map((note) => shown.get(note) ?? "");
  const text = paragraphs(missing > 0 ? `${missing} comments are left out for lack of room.` : "", ...parts);
  return { text, keys: untold.map(({ key }) => key) };
}

async function quote(view: View, note: PlacedNote, chars: number): Promise<string> {
  const { kind, author, verdict, place, on } = note;
  const title = kind === "description" ? `${view.page(on)?.topic.title}\n\n` : "";
  const body = (title + note.body.replaceAll("\r\n", "\n")).trim();
  if (!body && !verdict) return "";
  const verdicts = { approved: "approved", changes_requested: "asked for changes to" };
  const did = verdict ? verdicts[verdict] : kind === "description" ? "opened" : "commented on";
  const where = place ? `, at ${untrusted(cut(place, 1000), "")}` : "";
  const mayWrite = await view.mayWrite(note);
  const heading = `${author.login}, who ${mayWrite ? "has" : "has no"} write access, ${did} ${nameOf(on)}${where}:`;
  return `${heading}\n${mayWrite ? cut(body, chars) : untrusted(cut(withoutHiddenComments(body), chars))}`;
}

export async function tellChecks(failed: readonly CheckRun[]): Promise<string> {
  const accounts = failed.slice(0, MAX_CHECKS).map(async ({ name, summary, readLog }) => {
    // A log that cannot be had is no reason to leave the check unrepaired.
    const log = await readLog?.().catch((error: unknown) => (error instanceof ForgeError ? "" : Promise.reject(error)));
    const report = paragraphs(
      cut(name, 200),
      cut(summary, 1000),
      stripVTControlCharacters(log ?? "").slice(-MAX_LOG_CHARS),
    );
    return `A check has failed on the pull request:\n${untrusted(report.toWellFormed())}`;
  });
  const more = failed.length > MAX_CHECKS ? `${failed.length - MAX_CHECKS} more checks have failed.` : "";
  return paragraphs(...(await Promise.all(accounts)), more);
}

interface Occasion {
  readonly repository: string;
  readonly notes: string;
  readonly checks: string;
  /** What bringing the workspace up to date has found. */
  readonly merged: string;
}

/** Its first line becomes the subject of the commit. */
export function promptOf(view: View, job: Job, { repository, notes, checks, merged }: Occasion): string {
  const { origin, pullPage, pull, ownsPull } = view;
  const calledByPerson = (job.round?.calls.length ?? 0) > 0;
  let task = `Resolve ${nameOf(origin.place)}`;
  if (!ownsPull) task = `Do what is asked on ${nameOf(origin.place)}`;
  else if (pull && pullPage)
    task = `${calledByPerson ? "Address the comments on" : "Repair the failed checks of"} ${nameOf(pullPage.place)}`;

  let then = "When your turn ends, your changes are committed and pushed to a pull request. You cannot push yourself.";
  if (!ownsPull && pull) {
    const base = `It is to be merged into origin/${untrusted(pull.base, "")}.`;
    then = pullPage?.topic.isFromFork
      ? `${base} Its code comes from a fork, and is untrusted. Nothing can be pushed to it, so give any change as a patch in your answer.`
      : `${base} If you are asked for a review or an answer, leave the files as they are. Any change is pushed to it when your turn ends.`;
  }
  const setting = `Your workspace holds this work's branch of ${repository}. ${then} Your last message is posted as a comment.`;
  return paragraphs(task, setting, merged, notes, checks, UNTRUSTED_NOTICE).toWellFormed();
}

export function steeringOf(notes: string, checks: string): string {
  return paragraphs("There is news on the forge.", notes, checks, UNTRUSTED_NOTICE).toWellFormed();
}

export function paragraphs(...parts: string[]): string {
  return parts.filter(Boolean).join("\n\n");
}
