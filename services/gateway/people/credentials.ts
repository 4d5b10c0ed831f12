/** People's own credentials. Postgres holds them sealed, and no route ever shows one. */
import type { CredentialKind, Rotation } from "../../../schemas/http/team.js";
import type { Queryable } from "../../../shared/db/database.js";
import { type CredentialTarget, serverOf } from "./credential-targets.js";
import { refreshTokenPurpose } from "./identity-provider.js";
import type { Sealer } from "./sealer.js";

const ROTATION_BATCH = 500;

export interface Secret {
  readonly token: string;
  readonly username?: string;
  /** Of an account that was connected. */
  readonly refresh_token?: string;
  readonly refresh_at?: number;
}

type Named = Pick<CredentialTarget, "kind" | "name">;

const purposeOf = (userId: string, { kind, name }: Named): string[] => ["credential", userId, kind, name];

export class Credentials {
  constructor(
    private readonly db: Queryable,
    private readonly sealer: Sealer,
  ) {}

  async store(userId: string, target: CredentialTarget, secret: Secret): Promise<void> {
    await this.db.query(
      `insert into credentials (user_id, kind, name, sealed) values ($1, $2, $3, $4)
       on conflict (user_id, kind, name) do update set sealed = $4, updated_at = now_ms(), refreshing_until = 0`,
      [userId, target.kind, target.name, await this.seal(userId, target, secret)],
    );
  }

  /** Undefined too if it was stored for another server, or under a key that is gone. */
  async read(userId: string, target: CredentialTarget): Promise<(Secret & { updated_at: number }) | undefined> {
    const [row] = await this.db.query<{ sealed: string; updated_at: number }>(
      "select sealed, updated_at from credentials where (user_id, kind, name) = ($1, $2, $3)",
      [userId, target.kind, target.name],
    );
    const opened = row && (await this.sealer.open<Secret & { server: string }>(row.sealed, purposeOf(userId, target)));
    return row && opened?.server === serverOf(target) ? { ...opened, updated_at: row.updated_at } : undefined;
  }

  /** Returns whether there was one. */
  async remove(userId: string, { kind, name }: Named): Promise<boolean> {
    const sql = "delete from credentials where (user_id, kind, name) = ($1, $2, $3) returning 1";
    return (await this.db.query(sql, [userId, kind, name])).length > 0;
  }

  /** A refresh token may be good for one use only, so one gateway at a time may use the one of `updatedAt`. */
  async claimRefresh(userId: string, { kind, name }: Named, updatedAt: number, forMs: number): Promise<boolean> {
    const claimed = await this.db.query(
      `update credentials set refreshing_until = now_ms() + $5
       where (user_id, kind, name, updated_at) = ($1, $2, $3, $4)
         and now_ms() not between refreshing_until - $5 and refreshing_until returning 1`,
      [userId, kind, name, updatedAt, forMs],
    );
    return claimed.length > 0;
  }

  /** Without a secret, it is removed. One that its person has replaced or removed since `updatedAt` is left so. */
  async settleRefresh(userId: string, target: CredentialTarget, updatedAt: number, secret?: Secret): Promise<void> {
    const same = "(user_id, kind, name, updated_at) = ($1, $2, $3, $4)";
    const key = [userId, target.kind, target.name, updatedAt];
    if (!secret) return void (await this.db.query(`delete from credentials where ${same}`, key));
    await this.db.query(
      `update credentials set sealed = $5, updated_at = now_ms(), refreshing_until = 0 where ${same}`,
      [...key, await this.seal(userId, target, secret)],
    );
  }

  /** Seals all that is stored under the present key. It is safe to repeat, and beside any other change. */
  async rotate(): Promise<Rotation> {
    const counts = { resealed: 0, unreadable: 0 };
    type Row = { user_id: string; kind: CredentialKind | "sign-in"; name: string; sealed: string };
    for (let after: unknown[] | undefined = ["", "", ""]; after; ) {
      const rows: Row[] = await this.db.query(
        `select * from (select user_id, kind, name, sealed from credentials
           union all select id, 'sign-in', '', refresh_token from people where refresh_token is not null) secrets
         where (user_id, kind, name) > ($1, $2, $3) order by user_id, kind, name limit ${ROTATION_BATCH}`,
        after,
      );
      for (const { user_id, kind, name, sealed } of rows.filter((row) => !this.sealer.isCurrent(row.sealed))) {
        const purpose = kind === "sign-in" ? refreshTokenPurpose(user_id) : purposeOf(user_id, { kind, name });
        const value = await this.sealer.open(sealed, purpose);
        counts[value === undefined ? "unreadable" : "resealed"]++;
        if (value === undefined) continue;
        await this.db.query(
          `with signed_in as (update people set refresh_token = $3 where id = $1 and refresh_token = $2)
           update credentials set sealed = $3 where user_id = $1 and sealed = $2`,
          [user_id, sealed, await this.sealer.seal(value, purpose)],
        );
      }
      const last = rows.at(-1);
      after = last && [last.user_id, last.kind, last.name];
    }
    return counts;
  }

  private seal(userId: string, target: CredentialTarget, secret: Secret): Promise<string> {
    return this.sealer.seal({ ...secret, server: serverOf(target) }, purposeOf(userId, target));
  }
}
