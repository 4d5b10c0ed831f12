/** The git settings that a workspace gets. They are chosen by name, so no credential, hook or alias goes along. */
import type { ByteString } from "../../../shared/checkpoint/tree.js";
import { type Git, lines } from "./run-git.js";

const COPIED = [
  /^(user|author|committer)\.(name|email)$/,
  /^core\.(autocrlf|eol|filemode|symlinks|sparsecheckout|sparsecheckoutcone)$/,
  /^branch\..+\.(remote|pushremote|merge)$/,
  /^remote\..+\.(url|pushurl|fetch|promisor|partialclonefilter)$/,
  /^submodule\.(.+\.url|(.+\.)?active)$/,
];

export type Setting = readonly [key: ByteString, value: ByteString];

/** An SSH address keeps its user, which is no secret. In any other a token may stand as the user, or in the query. */
function withoutCredentials(address: ByteString): ByteString {
  return address
    .replace(/^((?:\w+::)?([\w+.-]+):\/\/)([^/]*)@/, (_, start: string, scheme: string, user: string) =>
      scheme.includes("ssh") ? `${start}${user.split(":")[0]}@` : start,
    )
    .replace(/^([^?]*:\/\/[^?]*)\?.*$/s, "$1");
}

export async function readSettings(git: Git): Promise<Setting[]> {
  const all = lines(await git.run(["config", "-z", "--list"]), "\0").map((entry): Setting => {
    const [key = "", ...value] = entry.split("\n");
    return [key, value.length > 0 ? value.join("\n") : "true"];
  });
  const shorthands = all
    .filter(([key]) => /^url\..+\.insteadof$/.test(key))
    .sort(([, a], [, b]) => b.length - a.length);
  const expanded = (address: ByteString): ByteString => {
    const [key, start] = shorthands.find(([, each]) => address.startsWith(each)) ?? [];
    return key && start ? key.slice("url.".length, -".insteadof".length) + address.slice(start.length) : address;
  };
  const settings = all
    .filter(([key]) => COPIED.some((pattern) => pattern.test(key)))
    .map(([key, value]): Setting => {
      if (!/(url|remote)$/.test(key)) return [key, value];
      return [key, withoutCredentials(key.endsWith("url") ? expanded(value) : value)];
    })
    .filter(([key]) => !key.includes("://"));
  if (!all.some(([key]) => key.startsWith("filter.lfs."))) return settings;
  // Not `required`, so that git still works in a computer without git-lfs.
  return [...settings, ["filter.lfs.clean", "git-lfs clean -- %f"], ["filter.lfs.smudge", "git-lfs smudge -- %f"]];
}

export function settingsText(settings: readonly Setting[]): ByteString {
  const inQuotes = (text: ByteString): ByteString => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
  const entries = settings.map(([key, value]) => {
    const [, section, middle, name] = /^([^.]+)\.(?:(.*)\.)?([^.]+)$/s.exec(key) ?? [];
    return `[${section}${middle === undefined ? "" : ` ${inQuotes(middle)}`}]\n\t${name} = ${inQuotes(value)}\n`;
  });
  return entries.join("");
}
