-- Users' text is kept in json and bytea columns, which hold NUL and lone surrogates; text and jsonb do not.

create function now_ms() returns double precision language sql volatile as
  $$ select round(extract(epoch from clock_timestamp())::numeric * 1000, 1)::double precision $$;

create table deployment (
  only_row boolean primary key default true check (only_row),
  -- The same id stands in the store, which is how a service knows that it sees the right one.
  id text not null,
  -- Signs what the gateway has verified about a caller.
  secret text not null
);

create table sessions (
  id text primary key,
  seq integer not null default 0,
  epoch integer not null default 0,
  live boolean not null default false,
  user_id text,
  component_type text,
  component_id text,
  name text,
  created_at double precision,
  updated_at double precision,
  state json
);
create index sessions_by_creation on sessions (created_at) where live;
create index sessions_by_user on sessions (user_id, created_at) where live;

create table session_events (
  session_id text not null,
  seq integer not null,
  type text not null,
  event json not null,
  primary key (session_id, seq)
);

-- Events that JetStream has not acknowledged yet.
create table event_outbox (
  session_id text not null,
  seq integer not null,
  due_at double precision not null,
  primary key (session_id, seq)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000);

-- One row for every accepted run, for ever: it is what makes a run id unique.
create table admissions (
  run_id text primary key,
  session_id text not null,
  session_seq integer not null,
  fingerprint text not null,
  -- The request in msgpack, and where its component came from. Both are erased with the session.
  request bytea,
  origin json
);
create index admissions_by_session on admissions (session_id, session_seq);

-- Runs that have not ended. Every column but the last two follows from the session's events.
create table turns (
  run_id text primary key,
  session_id text not null,
  session_seq integer not null,
  user_id text,
  provider text not null,
  fair_rank bigint not null,
  created_at double precision not null,
  status text not null
    check (status in ('queued', 'starting', 'running', 'paused', 'capturing', 'committing', 'stopping')),
  offerable_at double precision check (offerable_at is null or status = 'queued'),
  -- The worker that has the session's computer: the lease's holder, or else the one that kept it warm.
  warm_worker text,
  lease_epoch integer,
  deadline_at double precision,
  state json not null,
  lease_expires_at double precision check ((lease_expires_at is null) = (lease_epoch is null)),
  -- When the sweep repeats the turn's hand-over.
  drive_at double precision,
  unique (session_id, session_seq)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
create unique index turns_one_lease_per_session on turns (session_id) where lease_epoch is not null;
create index turns_offerable on turns (provider, fair_rank, created_at) where offerable_at is not null;
create index turns_by_user on turns (coalesce(user_id, ''), fair_rank);
create index turns_by_expiry on turns (least(deadline_at, lease_expires_at));
create index turns_by_drive on turns (drive_at) where drive_at is not null;

create table workers (
  id text primary key,
  provider text not null,
  load json not null,
  alive_until double precision not null
);

create table packs (
  id text primary key,
  size bigint not null,
  index_bytes integer not null,
  created_at double precision not null default now_ms(),
  condemned_at double precision
);

-- Verified checkpoints, and the packs that hold their chunks today.
create table checkpoints (
  id text primary key,
  session_id text not null,
  packs text[] not null,
  created_at double precision not null default now_ms()
);

create table recovery_points (
  session_id text not null,
  seq integer not null,
  id text not null unique,
  run_id text not null,
  checkpoint text,
  point json not null,
  created_at double precision not null,
  primary key (session_id, seq)
);
create index recovery_points_by_checkpoint on recovery_points (checkpoint);

create table runs (
  run_id text primary key,
  session_id text not null,
  session_seq integer not null,
  user_id text,
  component_type text not null,
  component_id text not null,
  status text not null check (status in ('COMPLETED', 'CANCELLED', 'ERROR')),
  error_type text check ((error_type is null) = (status = 'COMPLETED')),
  created_at double precision not null,
  ended_at double precision not null,
  input_preview text not null,
  content_preview text not null,
  -- The session's recovery point once this run had ended. A run that failed did not make it.
  recovery_point text,
  -- The checkpoint of a stopped turn's files. It is never a recovery point.
  stopped_work text check (stopped_work is null or status <> 'COMPLETED'),
  record json not null,
  unique (session_id, session_seq)
);
create index runs_by_creation on runs (created_at);
create index runs_with_stopped_work on runs (stopped_work) where stopped_work is not null;

create table run_events (
  run_id text not null,
  event_index integer not null,
  name text not null,
  size integer not null,
  event json not null,
  primary key (run_id, event_index)
);

-- For each run that has not ended: its next event index, and the last output batch that was taken.
create table run_cursors (
  run_id text primary key,
  next_index integer not null,
  last_event text,
  epoch integer not null,
  n integer not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- What runs cost, by UTC day. It outlives a deleted session, so that deleting does not refill a user's budget.
create table spend (
  run_id text not null,
  day integer not null,
  session_id text,
  user_id text not null,
  input_tokens bigint not null,
  output_tokens bigint not null,
  cache_read_tokens bigint not null,
  cache_write_tokens bigint not null,
  reasoning_tokens bigint not null,
  cost double precision not null,
  primary key (run_id, day)
);
create index spend_by_session on spend (session_id);
create index spend_by_user on spend (user_id, day);
