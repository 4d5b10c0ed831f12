/** What `tollOf` has counted, as the first lines of a report. */
export function headline(toll) {
  return [
    `Runs that failed because of a fault that healed: ${toll.failed} of ${toll.runs}.`,
    `  After three interruptions with no new save point: ${toll.failed_after_three_interruptions}.`,
    `  After six starts with no computer: ${toll.failed_after_six_false_starts}.`,
    `Started scripts and turns with on_interruption: fail that a fault ended: ${toll.stopped_as_configured}.`,
    `Steps that ran again: ${toll.steps_run_again} of ${toll.steps}, in ${toll.restarts} new starts.`,
  ].join("\n");
}
