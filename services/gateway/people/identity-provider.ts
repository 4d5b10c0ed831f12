/**
 * OpenID Connect. The provider's tokens stay in the gateway, which gives out its own. While a person's tokens are in
 * use, the provider is asked every few minutes whether the person is still there, and in which groups.
 */
import type { Configuration } from "openid-client";
import { Id } from "../../../schemas/ids.js";
import type { OidcSettings } from "../../../schemas/settings/sign-in.js";
import { sleep } from "../../../shared/base/async.js";
import type { Database } from "../../../shared/db/database.js";
import type { Outbound } from "../../../shared/outbound/outbound.js";
import type { Log } from "../../../shared/service/service.js";
import { HttpError } from "../http-errors.js";
import { rolesOf } from "./caller.js";
import * as oauth from "./oauth.js";
import { groupsIn, linkSubject } from "./people.js";
import type { Sealer } from "./sealer.js";

const USUAL_SCOPES = ["openid", "profile", "email", "groups", "offline_access"];
const CONFIRM_EVERY_SECONDS = 300;
/** While the provider cannot be reached, people who were confirmed this recently carry on. */
const GRACE_MS = 3_600_000;
/** How long one gateway's try keeps the others, and its own next try, away. */
const CLAIM_MS = 30_000;
const WAIT_FOR_ANOTHER_MS = 10_000;
const RESERVED_IDS = /^(service|group|turnkeep|forge):/;

export const refreshTokenPurpose = (userId: string): string[] => ["sign-in", userId];

/** A person whom the provider knows, and who may not come in. */
export class SignInRefused extends HttpError {
  constructor(
    readonly user_id: string,
    readonly reason: "no_role" | "name_taken" | "disabled",
    message: string,
  ) {
    super(403, message);
  }
}

interface Parts {
  readonly db: Database;
  readonly log: Log;
  readonly outbound: Outbound;
  readonly sealer: Sealer;
}

export class IdentityProvider {
  private discovery: Promise<Configuration> | undefined;

  constructor(
    private readonly settings: OidcSettings,
    private readonly parts: Parts,
  ) {}

  async begin(redirectUri: string): Promise<{ url: string; flow: oauth.Flow }> {
    const server = await this.server();
    const supported = server.serverMetadata().scopes_supported ?? ["profile", "email"];
    const scopes = this.settings.scopes ?? USUAL_SCOPES.filter((scope) => supported.includes(scope));
    return oauth.beginFlow(server, redirectUri, [...new Set(["openid", ...scopes])]);
  }

  /** Returns the person's user id. */
  async finish(callback: URL, flow: oauth.Flow): Promise<string> {
    const { user_claim, groups_claim } = this.settings;
    const grant = await oauth.finishFlow(await this.server(), callback, flow);
    const identity = grant.claims();
    if (!identity) throw new HttpError(400, "The issuer sent no ID token. Check gateway.oidc.issuer.");
    const claims = await this.claimsOf(grant, identity.sub);
    const wanted = Id.safeParse(claims[user_claim]).data;
    if (!wanted || RESERVED_IDS.test(wanted) || (user_claim === "email" && claims.email_verified === false))
      throw new HttpError(403, `The issuer gave you no usable ${user_claim}. Check gateway.oidc.user_claim.`);
    const groups = groupsIn(claims[groups_claim]);
    if (rolesOf(this.settings, groups).length === 0) {
      const message = `${wanted} has no role here. Ask an administrator to add one of your groups to gateway.oidc.roles. They are: ${groups.join(", ") || "none"}.`;
      throw new SignInRefused(wanted, "no_role", message);
    }
    const person = await linkSubject(this.parts.db, `${identity.iss} ${identity.sub}`, wanted);
    if (!person) {
      const message = `The name ${wanted} belongs to another account here. An administrator can free it: turnkeep people unlink ${wanted}`;
      throw new SignInRefused(wanted, "name_taken", message);
    }
    if (person.disabled)
      throw new SignInRefused(person.user_id, "disabled", `${person.user_id} is disabled. Ask an administrator.`);
    await this.record(person.user_id, grant, claims);
    return person.user_id;
  }

  /** Resolves if the person may carry on. Their groups may have changed. */
  async confirm(userId: string): Promise<void> {
    const { db, log } = this.parts;
    for (const giveUpAt = performance.now() + WAIT_FOR_ANOTHER_MS; performance.now() < giveUpAt; await sleep(100)) {
      type Row = { subject: string; refresh_token: string | null; overdue_ms: number; is_mine: boolean };
      const [person] = await db.query<Row>(
        `with claimed as (
           update people set refreshing_until = now_ms() + $2
           where id = $1 and confirmed_until < now_ms() and refresh_token is not null
             and now_ms() not between refreshing_until - $2 and refreshing_until
           returning 1)
         select subject, refresh_token, now_ms() - confirmed_until as overdue_ms, exists (select from claimed) as is_mine
         from people where id = $1`,
        [userId, CLAIM_MS],
      );
      if (person && person.overdue_ms <= 0) return;
      if (!person?.refresh_token) throw new HttpError(401, `The sign-in of ${userId} has ended. Sign in again.`);
      if (person.is_mine) {
        try {
          await this.refresh(userId, person.subject, person.refresh_token);
        } catch (error) {
          if (error instanceof HttpError && error.statusCode === 401) throw error;
          log.warn({ user_id: userId, reason: oauth.reasonOf(error) }, "cannot reach the identity provider");
          if (person.overdue_ms >= GRACE_MS) break;
        }
        return;
      }
      if (person.overdue_ms < GRACE_MS) return;
    }
    throw new HttpError(503, "The identity provider cannot be reached. Try again, or check gateway.oidc.issuer.");
  }

  private async refresh(userId: string, subject: string, sealed: string): Promise<void> {
    const { db, sealer } = this.parts;
    const token = await sealer.open<string>(sealed, refreshTokenPurpose(userId));
    const grant = token && (await oauth.refreshGrant(await this.server(), token));
    if (grant) {
      // First, since the old one may be spent, and asking for the groups can fail.
      await this.keepRefreshToken(userId, grant);
      return this.record(userId, grant, await this.claimsOf(grant, subject.slice(subject.indexOf(" ") + 1)));
    }
    await db.query(
      `with ended as (update people set refresh_token = null where id = $1 and refresh_token = $2 returning id)
       delete from tokens where user_id in (select id from ended) and kind <> 'program'`,
      [userId, sealed],
    );
    throw new HttpError(401, `The identity provider has ended the sign-in of ${userId}. Sign in again.`);
  }

  private async keepRefreshToken(userId: string, { refresh_token }: oauth.Grant): Promise<void> {
    if (!refresh_token) return;
    const sealed = await this.parts.sealer.seal(refresh_token, refreshTokenPurpose(userId));
    await this.parts.db.query("update people set refresh_token = $2 where id = $1", [userId, sealed]);
  }

  /** A provider that gives no refresh token cannot be asked again, so its word holds for a whole sign-in. */
  private async record(userId: string, grant: oauth.Grant, claims: Record<string, unknown>): Promise<void> {
    const { groups_claim, sign_in_days } = this.settings;
    await this.keepRefreshToken(userId, grant);
    await this.parts.db.query(
      `update people set name = $2, email = $6, groups = $3, refreshing_until = 0,
         confirmed_until = now_ms() + 1000 * case when refresh_token is null then $4::float8 else $5::float8 end
       where id = $1`,
      [
        userId,
        Id.safeParse(claims.name).data,
        groupsIn(claims[groups_claim]),
        sign_in_days * 86_400,
        Math.min(grant.expires_in ?? CONFIRM_EVERY_SECONDS, CONFIRM_EVERY_SECONDS),
        claims.email_verified === false ? undefined : Id.safeParse(claims.email).data,
      ],
    );
  }

  /** Providers differ in what they put into the ID token, and what they only say when asked. */
  private async claimsOf(grant: oauth.Grant, subject: string): Promise<Record<string, unknown>> {
    const { user_claim, groups_claim } = this.settings;
    const claims: Record<string, unknown> = grant.claims() ?? {};
    const server = await this.server();
    if ((user_claim in claims && groups_claim in claims) || !server.serverMetadata().userinfo_endpoint) return claims;
    const asked = await (await oauth.openId())
      .fetchUserInfo(server, grant.access_token, subject)
      .catch((error: unknown) => {
        throw new HttpError(503, `The identity provider did not say who you are: ${oauth.reasonOf(error)}`);
      });
    return { ...asked, ...claims };
  }

  /** Found at first use, so that the gateway starts while the provider is away. */
  private server(): Promise<Configuration> {
    this.discovery ??= this.discover().catch((error: unknown) => {
      this.discovery = undefined;
      const reason = oauth.reasonOf(error);
      throw new HttpError(503, `Cannot use the issuer ${this.settings.issuer}: ${reason}. Check gateway.oidc.issuer.`);
    });
    return this.discovery;
  }

  private async discover(): Promise<Configuration> {
    const { issuer, client_id, client_secret } = this.settings;
    const client = await oauth.openId();
    const authenticate: ReturnType<typeof client.None> = (server, ...request) => {
      const takesForm = server.token_endpoint_auth_methods_supported?.includes("client_secret_post") ?? true;
      const withSecret = takesForm ? client.ClientSecretPost : client.ClientSecretBasic;
      return (client_secret ? withSecret(client_secret) : client.None())(server, ...request);
    };
    return client.discovery(new URL(issuer), client_id, undefined, authenticate, {
      [client.customFetch]: oauth.fetchThrough(this.parts.outbound),
      timeout: oauth.OAUTH_TIMEOUT_SECONDS,
      // The settings allow plain HTTP on loopback alone.
      execute: issuer.startsWith("http:") ? [client.allowInsecureRequests] : [],
    });
  }
}
