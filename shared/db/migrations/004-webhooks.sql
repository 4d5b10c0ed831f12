-- The receivers that the notifier is configured with. Their addresses and secrets stay in its configuration.
create table webhooks (
  name text primary key,
  -- The types of session event that may interest it.
  event_types text[] not null
);

-- A delivery only points at its event, and goes with it when the session is erased.
create table webhook_deliveries (
  session_id text not null,
  seq integer not null,
  -- No foreign key: every ending turn would lock the same row, and removing a receiver could fail a commit.
  webhook text not null,
  attempts integer not null default 0,
  due_at double precision not null default now_ms(),
  primary key (session_id, seq, webhook),
  foreign key (session_id, seq) references session_events on delete cascade
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
create index webhook_deliveries_by_due on webhook_deliveries (webhook, due_at);

-- Runs in the event's own transaction, so no crash can come between the two. It must not look inside the event:
-- Postgres's json operators fail on a NUL anywhere in it.
create function queue_webhooks() returns trigger language plpgsql security definer
set search_path = :schema, pg_temp as $$
begin
  insert into webhook_deliveries (session_id, seq, webhook)
    select new.session_id, new.seq, name from webhooks where new.type = any (event_types);
  return null;
end $$;

create trigger queue_webhooks after insert on session_events for each row
  when (new.type in ('run.ended', 'turn.paused', 'session.deleted')) execute function queue_webhooks();
