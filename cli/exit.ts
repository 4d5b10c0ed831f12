export const exitCodes = {
  /** The command could not do its work. */
  failure: 1,
  /** It did its work, and the news is bad: a failed run, a conflict, damage, a failed check. */
  badNews: 2,
  /** The run is paused, and there was nobody to ask. */
  unanswered: 3,
  usage: 64,
  cancelled: 130,
} as const;

/** Ends a command with a message and no stack. */
export class CommandError extends Error {
  constructor(
    message: string,
    readonly exitCode: number = exitCodes.failure,
  ) {
    super(message);
  }
}
