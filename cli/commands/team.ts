/** Shares, tokens, credentials and people. */
import type { Command } from "commander";
import type { CredentialRow, MadeToken, Person, Rotation, Shares, TokenRow } from "../../schemas/http/team.js";
import type { Http } from "../../shared/client/http.js";
import { at, paramsOf, withJson } from "../../shared/client/requests.js";
import { CommandError, exitCodes } from "../exit.js";
import {
  openClient,
  openSession,
  parseCount,
  sessionCommand,
  type UserFlags,
  userCommand,
} from "../user/connection.js";
import { readSecret } from "../user/secret-input.js";
import { note, oneLine, print, printJson, printTable } from "../user/terminal.js";

const PEOPLE_AT_ONCE = 1000;

async function httpOf(flags: UserFlags): Promise<Http> {
  return (await openClient(flags)).http;
}

async function listOf<Row>(http: Http, path: string): Promise<Row[]> {
  return (await http.json<{ data: Row[] }>(path)).data;
}

/** Alone, the command lists. */
function withList(program: Command, name: string, description: string): [group: Command, list: Command] {
  const group = program.command(name).description(description);
  return [group, userCommand(group, "list", `list ${name}`, { isDefault: true })];
}

export function addTeamCommands(program: Command): void {
  for (const add of [addShare, addTokens, addCredentials, addPeople]) add(program);
}

function addShare(program: Command): void {
  sessionCommand(program, "share [user]", "let a user or group:NAME read the session; alone, list who may")
    .option("--write", "let them write to it too")
    .option("--remove", "take the share back")
    .action(async (user: string | undefined, flags: UserFlags & { write?: boolean; remove?: boolean }) => {
      if (user === undefined && (flags.write || flags.remove))
        throw new CommandError("Name a user, or group:NAME.", exitCodes.usage);
      const { client, path } = await openSession(flags);
      const change = flags.remove ? { method: "DELETE" } : withJson("PUT", { access: flags.write ? "write" : "read" });
      if (user !== undefined) await client.http.request(path + at`/shares/${user}`, change);
      const shares = await client.http.json<Shares>(`${path}/shares`);
      if (flags.json) return printJson(shares);
      const rows = shares.data.map((share) => [share.user, share.access]);
      printTable(["WHO", "ACCESS"], [[shares.owner ?? "the operator", "owner"], ...rows]);
    });
}

function addTokens(program: Command): void {
  const [tokens, list] = withList(program, "tokens", "list, make and revoke tokens for programs");
  list
    .option("--user <id>", "for admins: another's, or service:* for all service accounts'")
    .action(async (flags: UserFlags & { user?: string }) => {
      const data = await listOf<TokenRow>(await httpOf(flags), `/tokens?${paramsOf({ user_id: flags.user })}`);
      if (flags.json) return printJson(data);
      const rows = data.map((row) => [
        row.id,
        row.user_id,
        row.kind,
        row.expires_at.slice(0, 10),
        row.last_used_at?.slice(0, 10) ?? "never",
        oneLine(row.name, 40),
      ]);
      printTable(["ID", "USER", "KIND", "EXPIRES", "USED", "NAME"], rows);
    });

  type Flags = UserFlags & { scopes?: string; days?: number; serviceAccount?: string };
  userCommand(tokens, "create <name>", "make a token, and print it this once")
    .option("--scopes <list>", "with commas between (default: yours, or for a service account a developer's)")
    .option("--days <count>", "until it expires (default: 90)", parseCount)
    .option("--service-account <name>", "for admins: make it for the user service:NAME")
    .action(async (name: string, flags: Flags) => {
      const scopes = flags.scopes?.split(/[\s,]+/).filter(Boolean);
      const wanted = { name, scopes, expires_in_days: flags.days, service_account: flags.serviceAccount };
      const made = await (await httpOf(flags)).json<MadeToken>("/tokens", withJson("POST", wanted));
      if (flags.json) return printJson(made);
      print(made.token);
      note(
        `It acts as ${made.user_id} until ${made.expires_at.slice(0, 10)}. To end it: turnkeep tokens revoke ${made.id}`,
      );
    });

  userCommand(tokens, "revoke <id>", "revoke a token or a sign-in").action(async (id: string, flags: UserFlags) => {
    await (await httpOf(flags)).request(at`/tokens/${id}`, { method: "DELETE" });
    note("Revoked.");
  });
}

async function findCredential(http: Http, name: string): Promise<CredentialRow & { path: string }> {
  const rows = await listOf<CredentialRow>(http, "/credentials");
  const found = rows.filter((row) => [row.name, `${row.kind}/${row.name}`].includes(name));
  if (found[0] && found.length === 1) return { ...found[0], path: `/credentials/${found[0].kind}/${found[0].name}` };
  const names = rows.map((row) => `${row.kind}/${row.name}`).join(", ");
  throw new CommandError(names ? `Name one of: ${names}` : "Nothing here takes a credential of yours.");
}

function addCredentials(program: Command): void {
  const [credentials, list] = withList(program, "credentials", "keep your own tokens and keys for your runs");
  list.action(async (flags: UserFlags) => {
    const data = await listOf<CredentialRow>(await httpOf(flags), "/credentials");
    if (flags.json) return printJson(data);
    if (data.length === 0) return note("Nothing here takes a credential of yours.");
    const rows = data.map(({ name, kind, stored, required, connect_url }) => [
      name,
      kind,
      stored ? "yours" : required ? "missing" : "shared",
      connect_url ?? "",
    ]);
    printTable(["NAME", "KIND", "CREDENTIAL", "CONNECT AT"], rows);
  });

  userCommand(credentials, "set <name>", "store a token or key, from standard input")
    .option("--username <name>", "if the upstream wants one with it")
    .action(async (name: string, flags: UserFlags & { username?: string }) => {
      const http = await httpOf(flags);
      const { path, connect_url } = await findCredential(http, name);
      if (connect_url && process.stdin.isTTY) note(`You can instead connect your account at ${connect_url}`);
      const token = await readSecret(`Token for ${name}: `);
      await http.request(path, withJson("PUT", { token, username: flags.username }));
      note(`Your runs now use it for ${name}.`);
    });

  userCommand(credentials, "remove <name>", "remove one").action(async (name: string, flags: UserFlags) => {
    const http = await httpOf(flags);
    await http.request((await findCredential(http, name)).path, { method: "DELETE" });
    note("Removed.");
  });

  userCommand(credentials, "rotate", "for admins: seal all under credentials.key").action(async (flags: UserFlags) => {
    const counts = await (await httpOf(flags)).json<Rotation>("/credentials/rotate", { method: "POST" });
    if (flags.json) printJson(counts);
    else print(`Sealed ${counts.resealed} under the present key.`);
    if (counts.unreadable > 0)
      throw new CommandError(
        `${counts.unreadable} are under a key that the gateway lacks. Add it to credentials.other_keys.`,
        exitCodes.badNews,
      );
  });
}

function printPeople(people: Person[], { json }: UserFlags): void {
  const rows = people.map((one) => [one.user_id, one.disabled ? "disabled" : "enabled", one.groups.join(", ")]);
  if (json) printJson(people);
  else printTable(["USER", "STATE", "GROUPS"], rows);
}

function addPeople(program: Command): void {
  const [people, list] = withList(program, "people", "for admins: list, disable and enable users");
  list.action(async (flags: UserFlags) => {
    const http = await httpOf(flags);
    const all: Person[] = [];
    for (let isMore = true; isMore; ) {
      const page = await listOf<Person>(
        http,
        `/people?${paramsOf({ after: all.at(-1)?.user_id, limit: PEOPLE_AT_ONCE })}`,
      );
      all.push(...page);
      isMore = page.length === PEOPLE_AT_ONCE;
    }
    printPeople(all, flags);
  });
  for (const [verb, description, change] of [
    ["disable", "refuse all of a user's tokens and sign-ins", { disabled: true }],
    ["enable", "let a disabled user in again", { disabled: false }],
    ["unlink", "give a user id, with its sessions, to whoever next signs in under that name", { unlink: true }],
  ] as const) {
    userCommand(people, `${verb} <user>`, description).action(async (user: string, flags: UserFlags) => {
      const path = at`/people/${user}`;
      printPeople([await (await httpOf(flags)).json<Person>(path, withJson("PATCH", change))], flags);
    });
  }
}
