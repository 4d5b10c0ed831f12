// A real Gitea on loopback: a forge, and an OpenID provider.
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { chownSync, copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { findProgram } from "../../cli/private/install.js";
import { choosePort, startServer, stopServer } from "../../cli/private/processes.js";

const NOBODY = 65534;
const ADMIN = "gitea-admin";
export const GITEA_PASSWORD = "a-made-up-password";

const configuration = (folder, port) => `
WORK_PATH = ${folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
ROOT_URL = http://127.0.0.1:${port}/
OFFLINE_MODE = true
DISABLE_SSH = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1000$50
[oauth2]
JWT_SIGNING_ALGORITHM = ES256
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
`;

/**
 * Git's hooks call Gitea by this name, three times for each push, and each start costs a quarter of a second. Those
 * calls are left out that have nothing to do: all for a push of Gitea's own, and the `update` hook, which only guards
 * pull requests' refs.
 */
const launcher = (binary) => `#!/bin/bash
if [ "$1" = hook ] && [[ $GITEA_INTERNAL_PUSH = true || " $* " = *" update "* ]] && [[ $* != *proc-receive* ]]; then exit; fi
exec -a "$0" ${binary} "$@"
`;

/** Guard the suite with `hasProgram("gitea")`. `moreSettings` is added to its app.ini. */
export async function startGitea(moreSettings = "") {
  const folder = mkdtempSync(join(tmpdir(), "turnkeep-gitea-"));
  const port = await choosePort(folder);
  const url = `http://127.0.0.1:${port}`;
  // Gitea refuses to run as root, and another user may not be able to reach the folder where it is installed.
  const options = { cwd: folder, ...(process.getuid() === 0 && { uid: NOBODY, gid: NOBODY }) };
  const [program, settings] = [join(folder, "gitea"), join(folder, "app.ini")];
  copyFileSync(findProgram("gitea"), `${program}-binary`);
  writeFileSync(program, launcher(`${program}-binary`), { mode: 0o755 });
  writeFileSync(settings, configuration(folder, port) + moreSettings);
  if (options.uid) for (const path of [folder, settings]) chownSync(path, NOBODY, NOBODY);
  const command = [`HOME=${folder}`, "USER=git", program, "--config", settings];
  await startServer({
    folder,
    options,
    command: ["env", ...command, "web"],
    isReady: () =>
      fetch(`${url}/api/healthz`).then(
        ({ ok }) => ok,
        () => false,
      ),
  });
  const account = ["--username", ADMIN, "--password", GITEA_PASSWORD, "--email", `${ADMIN}@example.com`];
  await promisify(execFile)(
    "env",
    [...command, "admin", "user", "create", "--admin", "--must-change-password=false", ...account],
    { ...options, env: { PATH: process.env.PATH } },
  );

  /** Calls `/api/v1` + `path` as a user, by default the administrator. Throws unless that succeeds. */
  const api = async (method, path, body = undefined, user = ADMIN) => {
    const response = await fetch(`${url}/api/v1${path}`, {
      method,
      headers: { authorization: `Basic ${btoa(`${user}:${GITEA_PASSWORD}`)}`, "content-type": "application/json" },
      body: JSON.stringify(body),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`Gitea answered ${response.status} to ${method} ${path}: ${text}`);
    return text ? JSON.parse(text) : undefined;
  };
  const makeToken = async (user, scopes = ["all"]) =>
    (await api("POST", `/users/${user}/tokens`, { name: randomBytes(4).toString("hex"), scopes }, user)).sha1;

  return {
    url,
    port,
    api,
    makeToken,
    /** The user signs in with `GITEA_PASSWORD`. The token has all of their rights. */
    makeUser: async (name) => {
      await api("POST", "/admin/users", {
        username: name,
        email: `${name}@example.com`,
        password: GITEA_PASSWORD,
        must_change_password: false,
      });
      return { name, token: await makeToken(name) };
    },
    /** Private, with one commit on `main`. The answer has `clone_url` and `full_name`. */
    makeRepository: (owner, name, changes = {}) =>
      api("POST", "/user/repos", { name, private: true, auto_init: true, default_branch: "main", ...changes }, owner),
    /** Its members get the OpenID groups `ORGANISATION` and `ORGANISATION:TEAM`. */
    makeTeam: async (organisation, name, members) => {
      await api("GET", `/orgs/${organisation}`).catch(() => api("POST", "/orgs", { username: organisation }));
      const team = await api("POST", `/orgs/${organisation}/teams`, {
        name,
        permission: "write",
        units: ["repo.code", "repo.pulls", "repo.issues"],
        includes_all_repositories: true,
      });
      for (const member of members) await api("PUT", `/teams/${team.id}/members/${member}`);
      return team;
    },
    /** The answer has `client_id` and `client_secret`. */
    makeOAuthApp: (redirect_uris) =>
      api("POST", "/user/applications/oauth2", { name: "Turnkeep", redirect_uris, confidential_client: true }),
    stop: async () => {
      await stopServer(folder);
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
