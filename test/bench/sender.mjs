// A process that times the command line's sending of a folder, or a git command in that folder.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";
import { sendFolder } from "../../dist/cli/user/git/send.js";
import { connect } from "../../dist/shared/client/index.js";
import { timed } from "./report.mjs";

const [{ url, folder, state }] = await once(process, "message");
process.env.XDG_STATE_HOME = state;
const client = await connect({ http: url });
const send = (session_id) =>
  sendFolder({ client, session_id, agent_id: "shell" }, { folder, withHistory: true, depth: 2 ** 30 });
const git = (args) => promisify(execFile)("git", args, { cwd: folder });

process.on("message", async ({ session_id, args }) => {
  process.send(await timed(() => (args ? git(args) : send(session_id))));
});
process.send({});
