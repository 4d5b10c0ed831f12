-- How many packs the list had when it was last compacted. A checkpoint inherits this from its base.
alter table checkpoints add column settled integer not null default 0;
create index checkpoints_by_pack on checkpoints using gin (packs) with (fastupdate = off);
create index checkpoints_by_session on checkpoints (session_id, created_at);

-- Set where a checkpoint has let go of the pack, which may have left most of it dead.
alter table packs add column review boolean not null default false;
create index packs_to_review on packs (created_at) where review and condemned_at is null;
create index packs_condemned on packs (id) where condemned_at is not null;

-- Keeps what a run left behind, for as long as the run exists.
create table pins (
  run_id text primary key,
  session_id text not null,
  checkpoints text[] not null,
  created_at double precision not null default now_ms()
);
create index pins_by_session on pins (session_id, created_at);
create index pins_by_checkpoint on pins using gin (checkpoints) with (fastupdate = off);
