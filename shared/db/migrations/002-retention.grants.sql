grant select on pins to turnkeep_gateway, turnkeep_scheduler, turnkeep_checkpointer, turnkeep_committer;
grant insert, delete on pins to turnkeep_checkpointer;
