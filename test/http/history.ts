// A long history, made by copying the rows of one real run.

/** Ten runs to a session, ten sessions to a user, and a run every ten seconds up to now. One run in 50 has failed. */
export async function seedHistory(deployment, runs) {
  const { run_id } = await deployment.complete("shell", "template", "echo hello");
  const createdAt = (n) => `${Date.now()} - (${runs} - ${n}) * 10000.0`;
  await deployment.sql(
    `insert into sessions (id, live, user_id, component_type, component_id, name, created_at, updated_at, state)
     select 's' || n, true, 'u' || n / 10, 'agent', 'a' || n % 100, 'name ' || n,
       ${createdAt("n * 10")}, ${createdAt("n * 10 - 9")}, replace(state::text, 'template', 's' || n)::json
     from sessions, generate_series(0, ${runs / 10 - 1}) n where id = 'template'`,
  );
  await deployment.sql(
    `with template as materialized (select (record::jsonb #- '{metadata,sandbox}')::text as record from runs where run_id = $1)
     insert into runs (run_id, session_id, session_seq, user_id, component_type, component_id, status, error_type,
       created_at, ended_at, input_preview, content_preview, record)
     select 'r' || n, 's' || n / 10, n % 10 + 1, 'u' || n / 100, 'agent', 'shell',
       case when n % 50 = 0 then 'ERROR' else 'COMPLETED' end, case when n % 50 = 0 then 'command_failed' end,
       ${createdAt("n")}, ${createdAt("n")}, 'echo hello', 'hello', replace(record, $1, 'r' || n)::json
     from template, generate_series(0, ${runs - 1}) n`,
    [run_id],
  );
  await deployment.sql(
    `insert into admissions (run_id, session_id, session_seq, fingerprint, request)
     select 'r' || n, 's' || n / 10, n % 10 + 1, '', request
     from admissions, generate_series(0, ${runs - 1}) n where run_id = $1`,
    [run_id],
  );
  await deployment.sql("vacuum analyze sessions, runs, admissions");
}
