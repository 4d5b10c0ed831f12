import pg from "pg";
import type { Settings } from "../../schemas/settings/index.js";
import { describeError, SetupError } from "../base/errors.js";
import { sha256 } from "../base/hash.js";
import type { Log } from "../service/service.js";
import { connectionConfig, type Role } from "./connection.js";
import { migrate } from "./migrate.js";
import { SharedStatements } from "./shared-statements.js";

export interface Queryable {
  query<Row>(sql: string, values?: readonly unknown[]): Promise<Row[]>;
}

export interface Shareable {
  /** One row of a statement that the callers of a tick share. `SharedStatements` says how it must be written. */
  queryShared<Row>(sql: string, values: readonly unknown[]): Promise<Row>;
}

/** Statements whose result is not needed. If one fails, so does the commit. */
export interface Writes {
  write(sql: string, values?: readonly unknown[]): void;
  /** It runs before any plain statement that follows, and otherwise at the place of its first caller in this tick. */
  writeShared(sql: string, values: readonly unknown[]): void;
}

const statementNames = new Map<string, string>();

/** Statements are constants in the source, so each is prepared once for a connection. */
async function run<Row>(target: pg.Pool | pg.PoolClient, text: string, values: readonly unknown[]): Promise<Row[]> {
  let name = statementNames.get(text);
  if (name === undefined) {
    name = sha256(text).slice(0, 24);
    statementNames.set(text, name);
  }
  return (await target.query({ name, text, values: values as unknown[] })).rows;
}

/** Statements are sent without waiting for the one before, and run in the order of the calls. */
export class Transaction implements Queryable, Shareable, Writes {
  private readonly unawaited: Array<Promise<unknown>> = [];
  private readonly shared = new SharedStatements((sql, columns) => this.query(sql, columns));
  private keep = true;
  /** The statements after it fail too, and only say that the transaction is aborted. */
  private firstError: unknown;

  constructor(private readonly client: pg.PoolClient) {}

  query<Row>(sql: string, values: readonly unknown[] = []): Promise<Row[]> {
    this.joinWrites();
    this.shared.flush();
    const rows = run<Row>(this.client, sql, values);
    rows.catch((error: unknown) => {
      this.firstError ??= error;
    });
    return rows;
  }

  queryShared<Row>(sql: string, values: readonly unknown[]): Promise<Row> {
    const row = this.shared.add<Row>(sql, values);
    row.catch(() => {});
    return row;
  }

  writeShared(sql: string, values: readonly unknown[]): void {
    this.unawaited.push(this.queryShared(sql, values));
  }

  write(sql: string, values: readonly unknown[] = []): void {
    this.unawaited.push(this.query(sql, values));
  }

  /** Ends with a rollback, which costs no sync. */
  discard(): void {
    this.keep = false;
  }

  /** Statements of one tick go out in one write, since writes to sockets are the largest cost of a turn. */
  private joinWrites(): void {
    const socket = this.client.connection.stream;
    if (socket.writableCorked) return;
    socket.cork();
    process.nextTick(() => {
      this.shared.flush();
      socket.uncork();
    });
  }

  async finish(): Promise<void> {
    this.shared.flush();
    const ending = this.client.query(this.keep ? "commit" : "rollback");
    const [{ command }] = await Promise.all([ending, ...this.unawaited]).catch((error: unknown) => {
      throw this.firstError ?? error;
    });
    if (this.keep && command !== "COMMIT")
      throw new Error("A statement failed, so Postgres rolled the transaction back.");
  }

  /** What was still being gathered goes first, or it would run in the connection's next transaction. */
  rollBack(): Promise<unknown> {
    this.shared.flush();
    return this.client.query("rollback");
  }
}

export class Database implements Queryable, Shareable {
  private readonly shared = new SharedStatements((sql, columns) => this.query(sql, columns));

  constructor(private readonly pool: pg.Pool) {}

  queryShared<Row>(sql: string, values: readonly unknown[]): Promise<Row> {
    return this.shared.add(sql, values);
  }

  query<Row>(sql: string, values: readonly unknown[] = []): Promise<Row[]> {
    return run<Row>(this.pool, sql, values);
  }

  /** Where this throws at the commit, the commit may still have happened: callers must be safe to repeat. */
  async transaction<Result>(work: (tx: Transaction) => Promise<Result>): Promise<Result> {
    const client = await this.pool.connect();
    const tx = new Transaction(client);
    try {
      tx.write("begin isolation level read committed");
      const result = await work(tx);
      await tx.finish();
      client.release();
      return result;
    } catch (error) {
      await tx.rollBack().then(
        () => client.release(),
        () => client.release(true),
      );
      throw error;
    }
  }

  close(): Promise<void> {
    return this.pool.end();
  }
}

/** Migrates where needed, then connects as the service's own role. */
export async function openDatabase(settings: Settings, role: Role, log: Log): Promise<Database> {
  await migrate(settings);
  const pool = new pg.Pool({
    ...connectionConfig(settings, role),
    max: settings.postgres.pool_size,
    idleTimeoutMillis: 60_000,
    pipeline: true,
    // For a connection that has gone silent, where the server's own timeout would never be heard.
    query_timeout: 35_000,
    types: {
      getTypeParser: (oid, format) => (oid === pg.types.builtins.INT8 ? Number : pg.types.getTypeParser(oid, format)),
    },
  });
  pool.on("error", (error) => log.warn({ reason: error.message }, "lost an idle Postgres connection"));
  try {
    await pool.query("select 1");
  } catch (error) {
    await pool.end();
    throw new SetupError(
      `Cannot use Postgres as the role turnkeep_${role}: ${describeError(error)}. Grant that role to this login.`,
    );
  }
  return new Database(pool);
}
