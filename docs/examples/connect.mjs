// The examples talk to the `turnkeep up` that runs on TURNKEEP_DATA, or on .turnkeep.
import { readFileSync } from "node:fs";
import { connect } from "turnkeep";

export const turnkeep = await connect(
  JSON.parse(readFileSync(`${process.env.TURNKEEP_DATA ?? ".turnkeep"}/connection.json`, "utf8")),
);
export const session_id = `example-${crypto.randomUUID()}`;
