-- `record` is the component as the API shows it. The other columns repeat what queries need.
create table components (
  id text primary key,
  position bigint generated always as identity,
  type text not null check (type in ('agent', 'team', 'workflow')),
  -- Null for a shared component.
  owner text,
  current_version integer,
  archived boolean not null,
  record json not null
);
create index components_by_owner on components (owner, position);

create table component_versions (
  component_id text not null references components,
  version integer not null check (version > 0),
  -- What listings show, so that they need not read whole configurations.
  summary json not null,
  record json not null,
  primary key (component_id, version)
);

alter table components add foreign key (id, current_version) references component_versions
  deferrable initially deferred;

-- What a workflow or a factory's run resolved to when it was first claimed. It goes when the run ends.
create table run_blueprints (
  run_id text primary key references turns on delete cascade,
  outcome json not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
