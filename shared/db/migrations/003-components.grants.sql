grant select on components, component_versions to turnkeep_gateway;
grant select, insert, update on components to turnkeep_scheduler;
grant select, insert, update, delete on component_versions to turnkeep_scheduler;
grant select, insert on run_blueprints to turnkeep_scheduler;
