/** Sets the database's clock so far behind the machine's, for this deployment alone. */
export const setClockBack = (deployment, ms) =>
  deployment.sql(`create or replace function now_ms() returns double precision language sql volatile as
    $$ select round(extract(epoch from clock_timestamp())::numeric * 1000, 1)::double precision - ${ms} $$`);
