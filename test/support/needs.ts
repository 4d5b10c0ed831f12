import { findProgram } from "../../cli/private/install.js";

/** For `describe.runIf`. Where the program is missing, the suite is left out with a warning, and fails in CI. */
export function hasProgram(name) {
  if (findProgram(name)) return true;
  if (process.env.CI) throw new Error(`This suite needs ${name}, which is not installed.`);
  console.warn(`\n*** NOT RUN: this suite needs ${name}, which is not installed. ***\n`);
  return false;
}
