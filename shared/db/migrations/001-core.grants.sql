grant select on all tables in schema :schema
  to turnkeep_gateway, turnkeep_scheduler, turnkeep_checkpointer, turnkeep_committer;
grant usage on schema :schema to turnkeep_gateway, turnkeep_scheduler, turnkeep_checkpointer, turnkeep_committer;

grant insert, update on sessions to turnkeep_scheduler, turnkeep_committer;
grant insert on session_events to turnkeep_scheduler, turnkeep_committer;
grant insert, update, delete on event_outbox to turnkeep_scheduler, turnkeep_committer;

grant insert on admissions, deployment to turnkeep_scheduler;
grant insert, update on turns to turnkeep_scheduler;
grant insert, update, delete on workers to turnkeep_scheduler;

grant insert, update, delete on packs, checkpoints to turnkeep_checkpointer;

grant insert, delete on runs, run_events, recovery_points to turnkeep_committer;
grant insert, update, delete on run_cursors, spend to turnkeep_committer;
-- To free a session when a turn ends, and to erase one.
grant update, delete on turns to turnkeep_committer;
grant update (request, origin) on admissions to turnkeep_committer;
grant delete on session_events to turnkeep_committer;
