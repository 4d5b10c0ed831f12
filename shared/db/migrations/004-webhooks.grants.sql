grant usage on schema :schema to turnkeep_notifier;
grant select on migrations, sessions, session_events, turns, runs to turnkeep_notifier;
grant select, insert, update, delete on webhooks, webhook_deliveries to turnkeep_notifier;
revoke execute on function queue_webhooks from public;
