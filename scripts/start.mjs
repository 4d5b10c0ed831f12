// `npm start`: installs and builds where needed, then becomes `turnkeep up`.
import { prepare } from "./prepare.mjs";

prepare();
process.argv.splice(2, 0, "up");
await import("../dist/cli/main.js");
