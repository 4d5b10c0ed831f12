-- One index for each order and filter in which the gateway lists sessions and runs.

create index sessions_by_update on sessions (updated_at) where live;
create index sessions_by_component on sessions (component_id, created_at) where live;
create index runs_by_status on runs (status, created_at);
create index runs_by_user on runs (user_id, status, created_at) where user_id is not null;
