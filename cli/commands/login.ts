/** Signing in needs a browser somewhere, and nothing from this machine's network. So it is the same over SSH. */
import { hostname } from "node:os";
import type { Command } from "commander";
import type { Me } from "../../schemas/http/team.js";
import { sleep } from "../../shared/base/async.js";
import { RefusedError } from "../../shared/base/errors.js";
import { sha256 } from "../../shared/base/hash.js";
import { checkCodeOf, newToken } from "../../shared/base/tokens.js";
import { GatewayError, Http } from "../../shared/client/http.js";
import { paramsOf } from "../../shared/client/requests.js";
import { CommandError, exitCodes } from "../exit.js";
import { gatewayUrl, openClient, type UserFlags, userCommand } from "../user/connection.js";
import { savedToken, saveLogin } from "../user/logins.js";
import { readSecret } from "../user/secret-input.js";
import { note, print, printJson } from "../user/terminal.js";

const WAIT_MINUTES = 15;
const ASK_EVERY_MS = 1000;

export function addLoginCommands(program: Command): void {
  userCommand(program, "login [gateway]", "sign in, through a browser on any machine")
    .option("--with-token", "keep a token or a key from standard input instead")
    .action(async (given: string | undefined, flags: UserFlags & { withToken?: boolean }) => {
      const url = given === undefined ? gatewayUrl(flags) : withScheme(given);
      const token = flags.withToken ? await readSecret("Token: ") : await signIn(url);
      const me = await new Http([url], token).json<Me>("/me");
      await endSignIn(url, token).catch(() => {});
      saveLogin(url, token);
      show(url, me, flags);
      if (process.env.TURNKEEP_TOKEN || process.env.OS_SECURITY_KEY)
        note("TURNKEEP_TOKEN or OS_SECURITY_KEY is set, and is used first. Unset it.", "yellow");
      if (savedToken(gatewayUrl({})) !== token)
        note(`Commands go to ${gatewayUrl({})} unless you give --url ${url}.`, "yellow");
    });

  userCommand(program, "logout", "end this terminal's sign-in").action(async (flags: UserFlags) => {
    const url = gatewayUrl(flags);
    if (savedToken(url) === undefined) return note(`You are not signed in to ${url}.`);
    await endSignIn(url).catch((error: Error) => {
      if (!(error instanceof RefusedError)) note(`${error.message}. Revoke the sign-in in the console.`, "yellow");
    });
    saveLogin(url, undefined);
    note(`Signed out of ${url}.`);
  });

  userCommand(program, "whoami", "say who you are to the gateway").action(async (flags: UserFlags) =>
    show(gatewayUrl(flags), await (await openClient(flags)).http.json<Me>("/me"), flags),
  );
}

function withScheme(given: string): string {
  const isLocal = /^(localhost|127\.[\d.]+)(:|\/|$)/.test(given);
  const url = /^https?:\/\//i.test(given) ? given : `${isLocal ? "http" : "https"}://${given}`;
  if (!URL.canParse(url)) throw new CommandError(`${given} is not an address.`, exitCodes.usage);
  // People copy it from the browser.
  return url.replace(/\/console(?:[/#?].*)?$|\/+$/, "");
}

async function endSignIn(url: string, except?: string): Promise<void> {
  const token = savedToken(url);
  if (token && token !== except) await new Http([url], token).request("/auth/logout", { method: "POST" });
}

async function signIn(url: string): Promise<string> {
  const { sign_in } = await new Http([url], undefined).json<{ sign_in?: string }>("/info");
  if (!sign_in) throw new CommandError(`${url} has no gateway.oidc. If you have a key or a token, add --with-token.`);
  const token = newToken();
  const hash = sha256(token);
  note(`Open this in a browser, on any machine. It should show the code ${checkCodeOf(hash)}.`);
  note(`\n  ${url}/auth/terminal?${paramsOf({ hash, name: hostname().slice(0, 100) })}\n`);
  const http = new Http([url], token);
  for (const giveUpAt = Date.now() + WAIT_MINUTES * 60_000; Date.now() < giveUpAt; await sleep(ASK_EVERY_MS)) {
    try {
      await http.request("/me");
      return token;
    } catch (error) {
      if (!(error instanceof RefusedError || error instanceof GatewayError)) throw error;
    }
  }
  throw new CommandError(`Nobody confirmed it in ${WAIT_MINUTES} minutes. Run turnkeep login again.`);
}

function show(url: string, me: Me, { json }: UserFlags): void {
  const rights = me.roles.length > 0 ? me.roles : me.scopes;
  if (json) printJson(me);
  else print(`Signed in to ${url} as ${me.user_id ?? "the operator"} (${rights.join(", ")}).`);
}
